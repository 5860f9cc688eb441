"""Small files in the data sets' formats, and a loopback server that offers them."""

import gzip
import hashlib
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


def made_up_digits(count=60):
    """Noise with one bright row, whose position is the label."""
    files = {}
    for seed, prefix in enumerate(["train", "t10k"]):
        random = np.random.default_rng(seed)
        labels = random.integers(0, 10, count, dtype=np.uint8)
        images = random.integers(0, 40, (count, 28, 28), dtype=np.uint8)
        images[np.arange(count), labels] = 255
        files[f"{prefix}-images-idx3-ubyte.gz"] = (
            struct.pack(">4i", 2051, *images.shape) + images.tobytes()
        )
        files[f"{prefix}-labels-idx1-ubyte.gz"] = struct.pack(">2i", 2049, count) + labels.tobytes()
    return {name: gzip.compress(content, mtime=0) for name, content in files.items()}


def write_made_up_images(path, count=40, source="made-up images"):
    """A small `cifar10.npz`. Each image's brightness tells its label."""
    random = np.random.default_rng(0)
    arrays = {"source": source}
    for split in ("train", "test"):
        arrays[f"y_{split}"] = labels = random.integers(0, 10, count, dtype=np.uint8)
        noise = random.integers(0, 25, (count, 32, 32, 3), dtype=np.uint8)
        arrays[f"x_{split}"] = noise + 25 * labels[:, None, None, None]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays)
    return arrays


def checksums(files):
    return {name: hashlib.md5(content).hexdigest() for name, content in files.items()}


@contextmanager
def serve(files, faults=()):
    """Yield the server's URL and its requests. The first requests meet `faults`, in order."""
    pending, requests = list(faults), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            fault = pending.pop(0) if pending else None
            content = files.get(self.path.lstrip("/"))
            if fault == "error" or content is None:
                return self.send_error(503 if fault else 404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(
                {"cut": content[:5], "garbled": content[::-1]}.get(fault, content)
            )

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
