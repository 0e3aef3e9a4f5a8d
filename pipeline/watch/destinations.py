"""Where alerts go: a webhook or a command. Either may hold a secret, so no message repeats any part of one."""

import os
import shlex
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from contextlib import suppress
from urllib.parse import urlsplit

import requests

from videoprose.common.errors import UsageError

WEBHOOK_SECONDS, COMMAND_SECONDS = 15, 60
FROM_ENVIRONMENT = "env:"
SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
STDERR = 2


class DeliveryError(Exception):
    """Its message completes "The webhook ..." or "The command ..."."""


class Destination(ABC):
    kind: str  # by which the journal and the messages know it

    @abstractmethod
    def send(self, alert_id: str, body: bytes) -> None:
        """Deliver an alert's JSON, or raise DeliveryError."""


class Webhook(Destination):
    kind = "webhook"

    def __init__(self, address: str) -> None:
        """`address` is a URL, or `env:NAME` for the one in an environment variable."""
        if address.startswith(FROM_ENVIRONMENT):
            address = os.environ.get(address.removeprefix(FROM_ENVIRONMENT), "")
            if not address:
                raise UsageError("The environment variable that --alert-webhook names is not set. Put the URL in it.")
        self._address = address.strip()
        if not _is_web_address(self._address):
            raise UsageError("--alert-webhook takes a URL that starts with http:// or https://, or env:NAME.")

    def send(self, alert_id: str, body: bytes) -> None:
        headers = {"Content-Type": "application/json", "Idempotency-Key": alert_id, "User-Agent": "videoprose"}
        try:
            with requests.post(
                self._address, body, headers=headers, timeout=WEBHOOK_SECONDS, allow_redirects=False, stream=True
            ) as response:
                status = response.status_code
        except requests.Timeout:
            raise DeliveryError(f"gave no answer within {WEBHOOK_SECONDS} s") from None
        except requests.exceptions.SSLError:
            raise DeliveryError("has a certificate that isn't trusted, or doesn't speak HTTPS") from None
        except (OSError, ValueError):  # whose own messages quote the address
            raise DeliveryError("can't be reached") from None
        if 300 <= status < 400:
            raise DeliveryError(f"answered with a redirect ({status}), which is not followed; name its final address")
        if not 200 <= status < 300:
            raise DeliveryError(f"answered with status {status}")


class Command(Destination):
    kind = "command"

    def __init__(self, line: str) -> None:
        """`line` is split into words as a shell would, but no shell runs it."""
        try:
            self._words = shlex.split(line)
        except ValueError as error:
            raise UsageError(f"--alert-command can't be split into words: {str(error).lower()}.") from None
        if SHELL_OPERATORS.intersection(self._words):
            raise UsageError("--alert-command is run without a shell, so it can't use | or >. Put those in a script.")
        program = shutil.which(os.path.expanduser(self._words[0])) if self._words else None  # noqa: PTH111 - keeps ./
        if program is None:
            raise UsageError(
                "The first word of --alert-command is no program that can be run. A script needs its path, such as "
                "./notify.sh, and `chmod +x`."
            )
        self._words[0] = program

    def send(self, alert_id: str, body: bytes) -> None:
        try:
            # In a session of its own, so that a timeout can end whatever it has started.
            process = subprocess.Popen(self._words, stdin=subprocess.PIPE, stdout=STDERR, start_new_session=True)
        except OSError as error:
            raise DeliveryError(f"can't be started ({error.strerror})") from None
        try:
            process.communicate(body + b"\n", COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
            raise DeliveryError(f"was ended after {COMMAND_SECONDS} s") from None
        if process.returncode:
            raise DeliveryError(f"exited with status {process.returncode}")


def _is_web_address(address: str) -> bool:
    with suppress(OSError, ValueError):
        requests.Request("POST", address).prepare()
        return urlsplit(address).scheme in ("http", "https")
    return False
