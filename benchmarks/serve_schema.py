"""Run schemathesis against the schema of a `pipeline serve` that this starts on loopback, with a mock of a model.

    python -m venv /tmp/schemathesis && /tmp/schemathesis/bin/pip install schemathesis
    python benchmarks/serve_schema.py /tmp/schemathesis/bin/schemathesis [--examples 100] [--seed 0]

Every check is on. Half of its valid requests are given real paths, ids and versions, so that they get past the 404s.
Schemathesis loads this file too, for that hook, so it imports nothing of videoprose's until it runs.
"""

import argparse
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

ARCHIVE = 50  # videos
CONFIG = """\
[headers]
Authorization = "Bearer ${VIDEOPROSE_TOKEN}"

# A request can fit the schema and still make no sense for the folder, as with a condition on a column that it lacks.
[checks.positive_data_acceptance]
expected-statuses = ["2xx", 400, 403, 404, 409, 429]

# A body that is both invalid and past the limit is refused for its size.
[checks.negative_data_rejection]
expected-statuses = [400, 404, 405, 413, 415, 422]
"""


def get(path: str) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['VIDEOPROSE_TOKEN']}"}
    with urlopen(Request(os.environ["SERVER"] + path, headers=headers)) as response:
        return json.load(response)


def before_call(context: Any, case: Any, kwargs: Any) -> None:
    parts = [part for part in (case.path_parameters, case.query, case.body) if isinstance(part, dict)]
    lot = zlib.crc32(ascii(parts).encode())
    if case.meta is None or not case.meta.generation.mode.is_positive or lot % 2:
        return
    sentence = get(f"/v1/videos/archive/{lot // 2 % ARCHIVE}?include_rejected=true")["sentences"][0]
    real = {name: sentence[name] for name in ("video", "key", "version", "start", "end")}
    real |= {"path": "clip0000.mp4", "id": get("/v1/jobs?limit=1")["jobs"][0]["id"]}
    for part in parts:
        part.update({name: value for name, value in real.items() if name in part})


def main() -> None:
    from serve import make_videos, started_server

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("schemathesis", type=Path, help="the program")
    parser.add_argument("--examples", type=int, default=100, help="for each operation")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    with started_server(ARCHIVE, ["--no-index", "--max-jobs", "1000"]) as server:
        (video,) = make_videos(server.root / "videos", 1, None)
        server.ask("POST", "/v1/jobs", {"path": video.name})
        (server.root / "schemathesis.toml").write_text(CONFIG)
        address = f"http://127.0.0.1:{server.port}"
        command = [options.schemathesis.absolute(), "run", f"{address}/openapi.json", "--checks", "all"]
        command += ["--max-examples", str(options.examples), "--seed", str(options.seed)]
        environment = os.environ | {"VIDEOPROSE_TOKEN": server.token, "SERVER": address}
        environment |= {"SCHEMATHESIS_HOOKS": "serve_schema", "PYTHONPATH": str(Path(__file__).parent.absolute())}
        status = subprocess.run(command, cwd=server.root, env=environment).returncode
    raise SystemExit(status)


if __name__ == "__main__":
    main()
elif "schemathesis" in sys.modules:
    sys.modules["schemathesis"].hook(before_call)
