"""gunicorn, process pools and TorchServe's model loader, all real, on the simulator."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from harness import wait_until
from python_harness import UNEQUAL, answer, environment, heard, holders, script

pytestmark = pytest.mark.plain_build

FOUR = "h100=1g.10gb:4"
APP = """
import os
with open(f"booted.{os.getpid()}.new", "w") as file:
    file.write(os.environ["CUDA_VISIBLE_DEVICES"])
os.rename(file.name, f"{os.getpid()}.booted")

def app(request, start):
    start("200 OK", [])
    return [os.environ["CUDA_VISIBLE_DEVICES"].encode()]
"""


class Gunicorn:
    def __init__(self, machine, *options, config="from migrun.gunicorn import post_fork"):
        self.machine = machine
        (machine.folder / "gunicorn.conf.py").write_text(config)
        (machine.folder / "app.py").write_text(APP)
        self.log = machine.folder / "log"
        self.log.touch()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.address = listener.getsockname()
            bind = ["--bind", f"fd://{listener.fileno()}", "--no-control-socket"]
            self.master = machine.start(
                [sys.executable, "-m", "gunicorn", *bind, "--log-file", "log", *options, "app:app"],
                env=environment(),
                pass_fds=[listener.fileno()],
            )

    def serving(self, count, but=()):
        """Waits until `count` workers each have loaded the app on the device that they hold."""

        def settled():
            held = holders(self.machine)
            booted = {(p.read_text(), int(p.stem)) for p in self.machine.folder.glob("*.booted")}
            fresh = len(held) == count and not set(held.values()) & set(but)
            return fresh and set(held.items()) <= booted and held

        return wait_until(settled, f"{count} workers")

    def get(self):
        with socket.create_connection(self.address) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return connection.makefile().read().splitlines()[-1]

    def stop(self):
        self.master.terminate()
        assert self.master.wait(60) == 0
        assert holders(self.machine) == {}


def test_gunicorn_workers_hold_a_slice_each_through_deaths_and_reloads(sim):
    m = sim(FOUR)
    mask = ",".join(device["uuid"] for device in m.devices())
    server = Gunicorn(m, "--workers", "4", "--env", f"CUDA_VISIBLE_DEVICES={mask}")
    before = server.serving(4)
    assert server.get() in before

    uuid, victim = next(iter(before.items()))
    os.kill(victim, signal.SIGKILL)
    after = server.serving(4, but=[victim])
    assert {key for key in after if after[key] != before[key]} == {uuid}

    server.master.send_signal(signal.SIGHUP)
    assert server.get() in server.serving(4, but=after.values())
    server.stop()


def test_gunicorn_worker_without_a_device_waits_alive_and_can_be_stopped(sim):
    m = sim(FOUR)
    code = "show(migrun.lease('0:0').device.id); sys.stdin.read()"
    heard(m.start(script(m, code), env=environment(), stdin=subprocess.PIPE))
    config = "from migrun.gunicorn import post_fork_with\npost_fork = post_fork_with(devices='0:0')"
    server = Gunicorn(m, "--graceful-timeout", "200", config=config)
    wait_until(lambda: "waiting for a device" in server.log.read_text())
    server.master.terminate()
    assert server.master.wait(60) == 0
    assert not list(m.folder.glob("*.booted"))


def test_gunicorn_with_more_workers_than_devices_does_not_start(sim):
    server = Gunicorn(sim("h100=1g.10gb"), "--workers", "2")
    assert server.master.wait(60) != 0
    assert "has 2 workers, but the devices have room for 1" in server.log.read_text()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pool(sim, method):
    code = f"""
        import multiprocessing
        from functools import partial
        from migrun.multiprocessing import initializer

        def mask(barrier):
            barrier.wait(60)
            return os.environ["CUDA_VISIBLE_DEVICES"]

        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            start = partial(initializer, min_memory="15G")
            with context.Manager() as manager, context.Pool(2, start) as pool:
                show(sorted(pool.map(mask, [manager.Barrier(2)] * 2, chunksize=1)))
    """
    m = sim(UNEQUAL)
    assert answer(m, code) == sorted(device["uuid"] for device in m.devices()[:2])


MODEL = """
import torch
SEEN_AT_IMPORT = torch.device_uuids()  # as ts.torch_handler does, through torch.cuda.is_available()

class Handler:
    def initialize(self, context):
        self.gpu_id = context.system_properties["gpu_id"]

    def handle(self, data, context):
        return [data, self.gpu_id, SEEN_AT_IMPORT]

def function(data, context):
    return data and [data, context.system_properties["gpu_id"], SEEN_AT_IMPORT]
"""
LOAD = """
    from ts.model_loader import TsModelLoader
    load = lambda: TsModelLoader().load("model", os.getcwd(), sys.argv[1], gpu_id=3, batch_size=1)
"""


def test_torchserve_workers_hold_a_slice_each(sim):
    m = sim(FOUR)
    (m.folder / "model.py").write_text(MODEL)
    code = f"""{LOAD}
    service = load()
    show(service._entry_point("request", service.context))
    sys.stdin.read()
    """
    workers = []
    for name in "Handler", "function":
        (m.folder / f"leased_{name}.py").write_text(
            f"from migrun.torchserve import leased_handler\nhandle = leased_handler('model:{name}')"
        )
        command = [*script(m, code), f"leased_{name}.py"]
        workers.append(m.start(command, env=environment("pytorch"), stdin=subprocess.PIPE))
    replies = {worker.pid: heard(worker) for worker in workers}
    assert len(holders(m)) == 2
    for uuid, pid in holders(m).items():
        assert replies[pid] == ["request", 0, [uuid.removeprefix("MIG-")]]


def test_torchserve_handler_must_be_named_not_imported(host):
    code = """
        from migrun.torchserve import leased_handler
        show([raised(leased_handler, dict), raised(leased_handler, "model")])
    """
    assert [error.partition(":")[0] for error in answer(host, code)] == ["TypeError", "InputError"]
