"""The child process of a stdio mock: it hands its pipes to the test, then exits when and as the test says."""

import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as test:
    test.connect(sys.argv[1])
    socket.send_fds(test, [b"pipes"], [0, 1, 2])
    os.closerange(0, 3)
    os._exit(int(test.recv(8) or 0))
