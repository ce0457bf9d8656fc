"""A worker for `migrun map --persistent --out ...`: counts the words of each file."""

import migrun

# Load the model here: this runs once for each device, not once for each item.

for item in migrun.items():
    with item, open(item) as source, open(item.out, "w") as result:
        print(len(source.read().split()), file=result)
