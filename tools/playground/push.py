"""Pushes a new image to the sandbox's registry, and prints its name and digest."""

import argparse
import json
import os
import re
import sys
import urllib.request

_IMAGE = re.compile(r"(?P<path>[a-z0-9]+(?:[/._-][a-z0-9]+)*):(?P<tag>\w[\w.-]{0,127})", re.ASCII)


def main() -> None:
    parser = argparse.ArgumentParser(prog="push", description=__doc__)
    parser.add_argument("image", metavar="NAME:TAG", help="such as web:prod")
    parser.add_argument("--crashing", action="store_true", help="pods that run this image crash-loop")
    parser.add_argument("--erroring", action="store_true", help="they are ready, and answer 500")
    parser.add_argument("--commit", default="", help="for its revision label; by default a new one")
    options = parser.parse_args()
    image = _IMAGE.fullmatch(options.image.removeprefix(f"{os.environ['REGISTRY']}/"))
    if not image:
        parser.error(f"{options.image!r} is not NAME:TAG, such as web:prod")
    # The sandbox does the push, since its kubelet has to hear of an image that crashes.
    order = json.dumps(
        image.groupdict() | {name: getattr(options, name) for name in ("crashing", "erroring", "commit")}
    ).encode()
    try:
        with urllib.request.urlopen(os.environ["PUSH_URL"], order, timeout=30) as response:
            print(response.read().decode())
    except OSError as error:
        sys.exit(f"push: the sandbox did not take the image: {error}")


if __name__ == "__main__":
    main()
