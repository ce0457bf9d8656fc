import os

import pytest
from python_harness import UNEQUAL, answer, environment, script

pytestmark = pytest.mark.plain_build


def converse(host, code, requests, fields="item", status=0):
    """Plays the launcher: sends the requests, and returns the answers and the worker's output."""
    (host.folder / "requests").write_bytes(requests)
    protocol = {"MIGRUN_PROTOCOL": 1, "MIGRUN_ITEM_FD": 3, "MIGRUN_ANSWER_FD": 4}
    done = host.run(
        ["sh", "-c", '"$@" 3<requests 4>answers', "sh", *script(host, code)],
        env=environment(MIGRUN_FIELDS=fields, **protocol),
        status=status,
    )
    return (host.folder / "answers").read_text().splitlines(), done


def test_items_arrive_as_they_were_sent(host):
    items = [b"plain", b"", b" blanks ", b"cr\r", b"\xff\xfe", "é\u2028".encode()]
    code = "for item in migrun.items(): print(os.fsencode(item).hex())"
    answers, done = converse(host, code, b"\n".join(items) + b"\n")
    assert answers == ["ok"] * len(items)
    assert done.stdout.splitlines() == [item.hex() for item in items]


def test_failures_are_one_bounded_line_each(host):
    code = r"""
        class OutOfMemoryError(RuntimeError): pass
        for item in migrun.items():
            with item:
                if item == "refused": item.fail("two\nlines")
                if item == "raises": 1 / 0
                if item == "large": raise OutOfMemoryError("tried 2 GiB")
                if item == "wordy": item.fail("\udcffé" * 5000)
    """
    answers, done = converse(host, code, b"refused\nraises\nlarge\nwordy\nfine\n")
    assert answers[:3] == [
        "fail two lines",
        "fail ZeroDivisionError: division by zero",
        "oom OutOfMemoryError: tried 2 GiB",
    ]
    assert answers[3].startswith("fail ?é") and len(answers[3].encode()) < 4000
    assert answers[4:] == ["ok"]
    assert "Traceback" in done.stderr


@pytest.mark.parametrize(("leaving", "status"), [("break", 0), ("1 / 0", 1), ("sys.exit()", 0)])
def test_item_that_ends_the_loop_is_not_done(host, leaving, status):
    code = f"for item in migrun.items():\n    if item == 'b': {leaving}"
    assert converse(host, code, b"a\nb\nc\n", status=status)[0] == ["ok"]


def test_error_that_breaks_cuda_ends_the_worker_before_it_fails_good_items(host):
    code = """
        for item in migrun.items():
            with item:
                if item == "b": raise RuntimeError("CUDA error: device-side assert triggered")
    """
    assert converse(host, code, b"a\nb\nc\n", status=1)[0] == ["ok"]


def test_second_loop_resumes_with_answers_in_step(host):
    code = "for item in migrun.items(): break\nshow(list(migrun.items()))"
    answers, done = converse(host, code, b"a\nb\nc\n")
    assert [line.split()[0] for line in answers] == ["fail", "ok", "ok"]
    assert done.stdout == '["b", "c"]\n'


def test_fields_and_a_torn_request(host):
    code = "for item in migrun.items(): print(item, item.out, item.fields['seed'])"
    answers, done = converse(host, code, b"a\na.out\n7\nb\nb.o", fields="item\tout\tseed")
    assert (answers, done.stdout) == (["ok"], "a a.out 7\n")


def test_without_a_launcher(host):
    code = "show(raised(migrun.items))"
    assert "migrun map --persistent" in answer(host, code)
    assert "same release" in answer(host, code, MIGRUN_PROTOCOL=2)
    closed = {"MIGRUN_FIELDS": "item", "MIGRUN_ITEM_FD": 90, "MIGRUN_ANSWER_FD": 91}
    assert "did not reach" in answer(host, code, MIGRUN_PROTOCOL=1, **closed)


def test_under_the_real_launcher(sim):
    m = sim(UNEQUAL)
    code = """
        for item in migrun.items():
            with item, open(item.out, "w") as out:
                out.write(str(60 // int(item)))
    """
    command = ["map", "--persistent", "--out", "results/{}", "--", *script(m, code)]
    done = m.migrun(*command, ":::", *range(7), env=environment(), status=1)
    results = m.folder / "results"
    written = {name: (results / name).read_text() for name in os.listdir(results)}
    assert written == {str(n): str(60 // n) for n in range(1, 7)}
    assert "ZeroDivisionError" in done.stderr
