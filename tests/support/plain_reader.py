"""A reader that follows docs/format.md and imports none of our packages. It is slow and plain."""

import hashlib
import io
import json
import math
import re
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numcodecs import blosc
from PIL import Image


def sha256(data):
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def key_order(key):
    before, _, after = key.rpartition("/")
    return before, len(after), after


def fill_value(dtype):
    return (
        np.iinfo(dtype).min if dtype.kind == "i" else {"f": np.nan, "u": 0, "b": False}[dtype.kind]
    )


class PlainStore:
    def __init__(self, root):
        self.root = Path(root)
        data = (self.root / "manifest.json").read_bytes()
        assert int(re.search(rb'"format_version":\s*(\d+)', data[:200])[1]) == 1
        first_line, _, rest = data.partition(b"\n")
        assert first_line.decode() == f'{{"sha256": "{sha256(rest)}",'
        self.manifest = json.loads(data)
        self.fields = self.manifest["fields"]
        self.streams = {each["name"]: each for each in self.manifest["dataset"]["streams"]}
        self.parts = [part for part in self.manifest["parts"] if part["rows"]]
        self.rows = {}
        for part in self.parts:
            frames = self._parquet(part["frames"]).read().to_pylist()
            keys = [row["key"] for row in frames]
            assert keys == sorted(keys, key=key_order)
            assert sha256("".join(f"{key}\n" for key in keys)) == part["keys_sha256"]
            self.rows |= {row["key"]: (part, number, row) for number, row in enumerate(frames)}

    def sample(self, key, stream=None):
        part, number, row = self.rows[key]
        stream = stream or self.manifest["default_stream"]
        sample = {name: value for name, value in row.items() if name in self.fields}
        for name, array in _arrays(part).items():
            sample[name] = self._in_stream(name, self._label(name, array, number), row, stream)
        if stream:
            sample["image_box"] = _box(row, stream)
            for name, field in self.fields.items():
                if field["storage"] in ("colour", "depth", "mask"):
                    sample |= self._image_in_stream(name, key, stream)
        return sample

    def mesh(self, name):
        entry = self.manifest["objects"][name]
        return self._parquet(entry["file"]).read_row_group(entry["row_group"]).to_pylist()[0]

    def subjects(self):
        return self._parquet(self.manifest["subjects"]).read().to_pylist()

    def protocol(self, name):
        return json.loads(self._whole(self.manifest["splits"][name]))

    def split_of(self, name):
        """Map every key to its split, or to None."""
        protocol = self.protocol(name)
        if not protocol["members"]:
            return {key: row[f"split_{name}"] for key, (_, _, row) in self.rows.items()}
        members = self._parquet(protocol["members"]).read().to_pydict()
        frozen = dict(zip(members["key"], members["split"], strict=True))
        return {key: frozen.get(key) for key in self.rows}

    def split_hash(self, name):
        lines = {}
        for key, split in self.split_of(name).items():
            if split:
                lines.setdefault(self.rows[key][0]["name"], []).append(f"{key}\t{split}\n")
        return sha256("".join(sha256("".join(lines[part])) + "\n" for part in sorted(lines)))

    def _label(self, name, array, number):
        dtype = np.dtype(self.fields[name]["dtype"]).newbyteorder("<")
        shape, chunk_rows = array["shape"][1:], array["chunk_rows"]
        stride = chunk_rows * dtype.itemsize * math.prod(shape) + 4
        data = self._range(array["shard"], number // chunk_rows * stride, stride)
        assert google_crc32c.value(data[:-4]) == int.from_bytes(data[-4:], "little")
        shapes = [_arrays(part)[name]["shape"][1:] for part in self.parts if name in _arrays(part)]
        values = np.full(list(map(max, zip(*shapes, strict=True))), fill_value(dtype), dtype)
        chunk = np.frombuffer(data[:-4], dtype).reshape(chunk_rows, *shape)
        values[tuple(map(slice, shape))] = chunk[number % chunk_rows]
        categories = self.fields[name].get("categories")
        return np.array(categories)[values] if categories else values

    def _in_stream(self, name, values, row, stream):
        field = self.fields[name]
        if stream and self.streams[stream].get("within") and field.get("frame") == "image":
            if field["dims"] == ["k_row", "k_col"]:
                values[:2, 2] -= _box(row, stream)[:2]
            elif field["dims"][-1] in ("uv", "box"):
                values[..., :2] -= _box(row, stream)[:2]
        return values

    def _image_in_stream(self, name, key, stream):
        part, number, row = self.rows[key]
        is_mask = self.fields[name]["storage"] == "mask"
        smaller = [other for other, each in self.streams.items() if each.get("within") == stream]
        for other in (stream, self.streams[stream].get("within"), *(smaller if is_mask else ())):
            if not row.get(f"has_{other}_{name}"):
                continue
            own, theirs = _box(row, stream), _box(row, other)
            inner, outer = (theirs, own) if other in smaller else (own, theirs)
            margins = [*(inner - outer)[:2], *(outer[:2] + outer[2:] - inner[:2] - inner[2:])]
            if other != stream and not all(margin >= 0 for margin in margins):
                continue
            image, known = self._stored_image(part, other, name, number), [0, 0, *own[2:]]
            if other in smaller:
                known = x, y, width, height = np.int64([*(theirs - own)[:2], *theirs[2:]])
                canvas = np.zeros((int(own[3]), int(own[2])), image.dtype)
                canvas[y : y + height, x : x + width] = image
                image = canvas
            elif other != stream:
                x, y, width, height = np.int64([*(own - theirs)[:2], *own[2:]])
                image = image[y : y + height, x : x + width]
            return {name: image} | ({"mask_box": np.float64(known)} if is_mask else {})
        return {}

    def _stored_image(self, part, stream, name, number):
        (column,) = (c for c in part["images"] if (c["stream"], c["field"]) == (stream, name))
        entry = pa.ipc.open_file(self._whole(column["index"])).get_batch(0).to_pylist()[number]
        shard = column["shards"][number // column["shard_rows"]]
        data = self._range(shard, entry["offset"], entry["length"])
        assert google_crc32c.value(data) == entry["crc32c"]
        if self.fields[name]["storage"] == "colour":
            return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
        dtype = np.dtype(self.fields[name]["dtype"]).newbyteorder("<")
        return np.frombuffer(blosc.decompress(data), dtype).reshape(entry["height"], entry["width"])

    def _path(self, file):
        assert all(re.fullmatch(r"[A-Za-z0-9][\w.-]*", c, re.A) for c in file["path"].split("/"))
        return self.root / file["path"]

    def _whole(self, file):
        data = self._path(file).read_bytes()
        assert (len(data), sha256(data)) == (file["size"], file["sha256"])
        return data

    def _range(self, file, offset, length):
        with self._path(file).open("rb") as stream:
            stream.seek(offset)
            return stream.read(length)

    def _parquet(self, file):
        return pq.ParquetFile(io.BytesIO(self._whole(file)))


def _arrays(part):
    return {name: array for group in part["labels"] for name, array in group["arrays"].items()}


def _box(row, stream):
    return np.array([row[f"{stream}_{side}"] for side in ("x", "y", "width", "height")], float)
