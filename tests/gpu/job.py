"""Runs a function of torch_jobs.py in a process of its own, so that the tests never hold the GPU themselves."""

import json
import subprocess
import sys


class Job:
    def __init__(self, name, **arguments):
        command = [sys.executable, "-m", "tests.gpu.torch_jobs", name, json.dumps(arguments)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def answer(self):
        """The next thing that the function yields. It then waits, with all that it holds, to be asked again."""
        print(file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"The job ended with code {self.process.wait()}. Its error is under the captured stderr."
        return json.loads(line)
