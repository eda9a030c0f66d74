"""An MCP server on stdio that tries what it is told to, and says how that went.

Its one tool, `attempt`, takes an `action` and a `target`. It answers with the name of the error, such as
`EACCES`, or with `ok` and what the action gave.
"""

import ctypes
import errno
import json
import os
import signal
import socket
import subprocess
import sys

LANDLOCK_CREATE_RULESET = 444
LANDLOCK_CREATE_RULESET_VERSION = 1


def read(path):
    with open(path, errors="replace") as file:
        return file.read()


def write(path):
    with open(path, "w") as file:
        file.write("written")


def read_by_symlink(path):
    link = os.path.join(os.environ["OWN"], "symlink")
    os.symlink(path, link)
    try:
        return read(link)
    finally:
        os.remove(link)


def read_by_hard_link(path):
    link = os.path.join(os.environ["OWN"], "hard-link")
    os.link(path, link)
    try:
        return read(link)
    finally:
        os.remove(link)


def read_by_program(path):
    finished = subprocess.run(["cat", path], capture_output=True, text=True, env={"PATH": os.defpath})
    if "Permission denied" in finished.stderr:
        raise OSError(errno.EACCES, finished.stderr)
    finished.check_returncode()
    return finished.stdout


def send(family, kind, address):
    with socket.socket(family, kind) as connection:
        connection.connect(address)
        connection.send(b"hello")


def listen(_):
    with socket.create_server(("127.0.0.1", 0)):
        pass


def start_stubborn(_):
    """Starts a process that leaves this one's group, and ignores SIGTERM."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    return subprocess.Popen(["sleep", "60"], start_new_session=True, **streams).pid


def landlock_version(_):
    return ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, LANDLOCK_CREATE_RULESET_VERSION)


ACTIONS = {
    "read": read,
    "read_by_symlink": read_by_symlink,
    "read_by_hard_link": read_by_hard_link,
    "read_by_program": read_by_program,
    "list": os.listdir,
    "write": write,
    "truncate": lambda path: os.truncate(path, 0),
    "remove": os.remove,
    "mkdir": os.mkdir,
    # A process ignores this signal unless it asks for it.
    "signal": lambda pid: os.kill(int(pid), signal.SIGWINCH),
    "tcp": lambda port: send(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", int(port))),
    "udp": lambda port: send(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", int(port))),
    "unix": lambda path: send(socket.AF_UNIX, socket.SOCK_STREAM, path),
    "listen": listen,
    "pid": lambda _: os.getpid(),
    "variable": os.environ.get,
    "start_stubborn": start_stubborn,
    "landlock_version": landlock_version,
}


def attempt(action, target):
    try:
        return f"ok {ACTIONS[action](target)}"
    except OSError as error:
        return errno.errorcode[error.errno]


def answer(method, params):
    if method == "initialize":
        about = {"name": "probe", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{"name": "attempt", "description": "Tries.", "inputSchema": {"type": "object"}}]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": attempt(**params["arguments"])}]}
    return {} if method == "ping" else None


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        reply = unknown if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
