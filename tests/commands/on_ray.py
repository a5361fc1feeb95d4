"""Starts a two-node Ray cluster, grades and generates on it, and stops a node midway. Run in a network namespace."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from support import command, generate

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w")) and name != "erspan0"] == []
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 1))  # SIOCSIFFLAGS: bring loopback up
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    from ray.cluster_utils import Cluster

    options = {"num_cpus": 1, "object_store_memory": 2**27}
    cluster = Cluster(initialize_head=True, head_node_args=options | {"include_dashboard": False})
    second = cluster.add_node(**options)
    replies, exercises = map(Path, sys.argv[1:])
    arguments = command("grade", replies, "--exercises", exercises, "--json", "--ray", cluster.address)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        for number, line in enumerate(process.stdout):
            print(line, end="")
            if number == 30:
                cluster.remove_node(second, allow_graceful=False)
    generate(replies.with_name("ray"), "--op", "relu", "--ray", cluster.address)
    cluster.shutdown()
