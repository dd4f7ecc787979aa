"""Writes the test set as a MindRecord."""

import numpy as np
from mindspore.mindrecord import FileWriter

writer = FileWriter("test.mindrecord", overwrite=True)
writer.add_schema({"weather": {"type": "float32", "shape": [3]}})
writer.write_raw_data([{"weather": row[:3]} for row in np.load("test.npy")])
writer.commit()
