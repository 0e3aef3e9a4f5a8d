"""SeaweedFS on loopback, with made-up keys."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, suppress

import s3fs

from support.projects import wait_for

SECRET = "made-up-secret"
# The reader may list everything, and read all but what lies under private/.
IDENTITIES = {"owner": ["Admin", "Read", "List", "Write"], "reader": ["List", "Read:archive/videos/*"]}
IDENTITIES |= {"anonymous": ["List:public", "Read:public"]}
PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class S3Server:
    def __init__(self, folder):
        with ExitStack() as held:
            free = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in PORTS]
        identities = [
            {
                "name": name,
                "credentials": [{"accessKey": name, "secretKey": SECRET}] * (name != "anonymous"),
                "actions": actions,
            }
            for name, actions in IDENTITIES.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        self._folder, self.url = folder, f"http://127.0.0.1:{free[-2]}"
        self._command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        self._command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=100"]
        self._command += ["-master.electionTimeout=1s", "-volume.max=100", "-volume.minFreeSpace=0"]
        self._command += [f"-{name}={port}" for name, port in zip(PORTS, free, strict=True)]
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ACCESS_KEY_ID": "reader",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
        }

    @property
    def files(self):
        return s3fs.S3FileSystem(key="owner", secret=SECRET, endpoint_url=self.url, use_listings_cache=False)

    def start(self):
        def takes_a_file():
            assert self._process.poll() is None
            with suppress(Exception):
                self.files.makedirs("archive", exist_ok=True)
                self.files.pipe_file("archive/ready", b"yes")
                return True

        bare = {"PATH": os.environ["PATH"]}  # it would make whoever AWS_ACCESS_KEY_ID names an administrator
        self._process = subprocess.Popen(self._command, cwd=self._folder, env=bare, stderr=subprocess.DEVNULL)
        wait_for(takes_a_file)

    def kill(self):
        self._process.kill()
        self._process.wait()
