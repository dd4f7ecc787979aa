"""On scripts that use each native library, the recorded files are those that strace sees."""

import importlib.util
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from lineage import read_run
from tests.files.commands import write
from tests.support.programs import ROOT, environment, require_program, unavailable

pytestmark = pytest.mark.system

# For each: the library, what makes the files that are there before, and the script.
SCRIPTS = {
    "numpy": (
        "numpy",
        "np.save('a.npy', x); np.savez('b.npz', x=x); np.savetxt('c.txt', x); x.tofile('d.bin')",
        """
        np.savez_compressed('e', np.load('a.npy', mmap_mode='r'), np.load('b.npz')['x'], np.loadtxt('c.txt'))
        np.memmap('f.bin', mode='w+', shape=4)[:] = np.memmap('d.bin')[:4]
        """,
    ),
    "archives": (
        "tarfile",
        "open('a.txt', 'w').write('a'); t = tarfile.open('a.tgz', 'w:gz'); t.add('a.txt'); t.close()",
        """
        import gzip, shutil, multiprocessing
        tarfile.open('a.tgz').extractall('out')
        shutil.make_archive('b', 'zip', 'out')
        worker = multiprocessing.get_context('fork').Process(target=shutil.copy2, args=['a.txt', 'c.txt'])
        worker.start(), worker.join()
        gzip.open('d.gz', 'wt').close()
        """,
    ),
    "sqlite": (
        "sqlite3",
        "for name in ('a.db', 'b c.db', 'd.db'): sqlite3.connect(name).execute('create table t (x)')",
        """
        sqlite3.connect('a.db').execute('select * from t')
        sqlite3.connect('file:b%20c.db?mode=ro', uri=True).execute('select * from t')
        with sqlite3.connect('d.db') as old, sqlite3.connect('e.db') as new:
            old.backup(new)
            old.execute('insert into t values (1)')
        sqlite3.connect(':memory:')
        """,
    ),
    "safetensors": (
        "safetensors.numpy",
        "for name in 'ab': safetensors.numpy.save_file({'x': x}, f'{name}.safetensors')",
        """
        with safetensors.safe_open('a.safetensors', 'np') as file:
            assert isinstance(file, safetensors.safe_open)
        safetensors.numpy.save_file(safetensors.numpy.load_file(filename='b.safetensors'), 'c.safetensors')
        """,
    ),
    "opencv": (
        "cv2",
        """
        image = np.zeros((16, 16, 3), np.uint8)
        cv2.imwrite('a.png', image), cv2.imwrite('b.png', image)
        video = cv2.VideoWriter('c.avi', cv2.VideoWriter_fourcc(*'MJPG'), 1, (16, 16))
        video.write(image), video.release()
        """,
        """
        import multiprocessing
        with multiprocessing.get_context('fork').Pool(1) as pool:
            (image,) = pool.map(cv2.imread, ['a.png'])
        cv2.imwrite('d.jpg', image + cv2.imread(filename='b.png'))
        assert cv2.VideoCapture('c.avi').read()[0]
        video = cv2.VideoWriter('e.avi', cv2.VideoWriter.fourcc(*'MJPG'), 1, (16, 16))
        video.write(image), video.release()
        storage = cv2.FileStorage('f.xml', cv2.FILE_STORAGE_WRITE)
        storage.write('x', x), storage.release()
        """,
    ),
    "h5py": (
        "h5py",
        "for name in 'abc': h5py.File(f'{name}.h5', 'w').create_dataset('x', data=x)",
        """
        with h5py.File('a.h5') as a, h5py.File('b.h5', 'a') as b, h5py.File(name='c.h5', mode='w') as c:
            b['y'] = c['y'] = a['x'][:]
        """,
    ),
    "lmdb": (
        "lmdb",
        "for name in 'ab': lmdb.open(name).close()",
        """
        lmdb.open('a', readonly=True, lock=False).stat(), lmdb.open('b').stat()
        for database in (lmdb.open('c'), lmdb.Environment('d.mdb', subdir=False)):
            with database.begin(write=True) as transaction:
                transaction.put(b'k', b'v')
        """,
    ),
    "parquet": (
        "pyarrow.parquet",
        """
        table = pyarrow.table({'k': [1, 2], 'v': x})
        for name in 'abc': pyarrow.parquet.write_table(table, f'{name}.parquet')
        pyarrow.parquet.write_to_dataset(table, 'parts', ['k'])
        """,
        """
        pq = pyarrow.parquet
        pq.ParquetFile('b.parquet').read(), pq.read_schema('c.parquet')
        pq.write_table(pq.read_table('a.parquet'), 'd.parquet')
        pq.write_table(pq.read_table('a.parquet'), f'file://{__import__("os").getcwd()}/e.parquet')
        pq.write_to_dataset(pq.read_table('parts'), 'more', ['k'])
        """,
    ),
    "arrow": (
        "pyarrow.feather",
        """
        open('a.csv', 'w').write('k\\n1\\n'), open('b.jsonl', 'w').write('{"k": 1}')
        for name in 'cde': pyarrow.feather.write_feather(pyarrow.table({'k': [1]}), f'{name}.arrow')
        """,
        """
        from pyarrow import csv, feather, ipc, json, orc
        table = csv.read_csv('a.csv')
        csv.write_csv(json.read_json('b.jsonl'), 'f.csv')
        feather.write_feather(feather.read_table('c.arrow'), 'g.arrow')
        ipc.open_file(pyarrow.memory_map('d.arrow')), ipc.open_file('e.arrow')
        with pyarrow.OSFile('h.arrow', 'wb') as sink, ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        """,
    ),
    "pandas": (
        "pandas",
        "frame = pandas.DataFrame({'v': x}); frame.to_parquet('a.parquet'); frame.to_csv('b.csv.gz')",
        """
        frame = pandas.concat([pandas.read_parquet('a.parquet'), pandas.read_csv('b.csv.gz')])
        frame.to_parquet('c.parquet'), frame.to_pickle('d.pkl'), frame.to_json('e.json', orient='records')
        """,
    ),
    "mindspore": (
        "mindspore.dataset",
        "",
        """
        import os
        from mindspore import dataset as ds, mindrecord, nn
        ds.vision.write_png('./f.png', ds.vision.read_image('e.png'))
        for rows in (ds.ImageFolderDataset('images'), ds.CSVDataset('a.csv'), ds.TextFileDataset(['b.txt'])):
            list(rows.create_tuple_iterator(num_epochs=1))
        ds.text.Vocab.from_file('c.txt')
        writer = mindrecord.FileWriter('rows.mindrecord', shard_num=2)
        writer.add_schema({'v': {'type': 'int32'}})
        writer.write_raw_data([{'v': 1}, {'v': 2}]), writer.commit()
        os.mkdir('saved')
        ds.MindDataset('rows.mindrecord0').save('saved/again.mindrecord')
        net = nn.Dense(2, 2)
        mindspore.save_checkpoint(net, 'g.safetensors', format='safetensors')
        mindspore.export(net, mindspore.Tensor(x[None]), file_name='h', file_format='MINDIR')
        """,
    ),
    "mindrecord": (
        "mindspore.dataset",
        "",
        """
        list(mindspore.mindrecord.FileReader('../mindspore/saved/again.mindrecord').get_next())
        list(mindspore.dataset.MindDataset('../mindspore/rows.mindrecord0'))
        mindspore.load_checkpoint('../mindspore/g.safetensors', format='safetensors')
        mindspore.load('../mindspore/h.mindir')
        """,
    ),
}
_OPENED = re.compile(r"^\d+ +open\w*\(.*, (O_[A-Z_|]+).*= \d+<(.*)>$", re.MULTILINE)
_EXCLUDED = re.compile(r"\.py$|/runs/|lock\.mdb$|-lock$|-journal$")


def program(library, source):
    return f"import {library}\nimport numpy as np\nx = np.ones(2, np.float32)\n{textwrap.dedent(source)}"


def contents(folder):
    return {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def seen_by_strace(folder, project):
    """Returns the files that a plain run of the script read, and those that it left changed."""
    before, trace = contents(project), project.parent / "trace.txt"
    options = ["-f", "--seccomp-bpf", "-qq", "-z", "-y", "-e", "trace=/^open", "-o", trace]
    subprocess.run([require_program("strace"), *options, sys.executable, "job.py"], cwd=folder, check=True)
    after = contents(project)
    written = {path for path in after if after[path] != before.get(path)}
    opened = _OPENED.findall(trace.read_text())
    emptied = {path for flags, path in opened if "O_TRUNC" in flags}
    read = {path for flags, path in opened if path in before and "O_WRONLY" not in flags} - emptied
    for path in written:
        Path(path).write_bytes(before[path]) if path in before else os.unlink(path)
    for made in ("saved", "out"):
        if (folder / made).is_dir():
            (folder / made).rmdir()
    return [sorted(path for path in each if not _EXCLUDED.search(path)) for each in (read, written)]


def files_in(artifacts):
    paths = (Path(each.path) for each in artifacts)
    return sorted(str(each) for path in paths for each in [path, *path.rglob("*")] if each.is_file())


def compare(project, name):
    library, given, source = SCRIPTS[name]
    if not importlib.util.find_spec(library.partition(".")[0]):
        unavailable(f"{library} is not installed")
    folder = write(project / name, {"job.py": program(library, source)})
    if given:
        subprocess.run([sys.executable, "-c", program(library, given)], cwd=folder, check=True)
    expected = seen_by_strace(folder, project)
    command = [sys.executable, ROOT / "cli.py", "run", "--name", "a", sys.executable, "job.py"]
    subprocess.run(command, cwd=folder, env=environment(), check=True)
    run = read_run(folder / "runs/a")
    recorded = [files_in(run.inputs), files_in(run.artifacts)]
    # pyarrow gives the parts of a dataset random names.
    assert re.sub("[0-9a-f]{32}", "", str(recorded)) == re.sub("[0-9a-f]{32}", "", str(expected))
    assert all(expected) or name == "mindrecord"
    assert (run.unseen, [each.path for each in run.inputs + run.artifacts if not each.digest]) == ((), [])


@pytest.mark.parametrize("name", [name for name in SCRIPTS if not name.startswith("mind")])
def test_a_librarys_files_are_recorded(tmp_path, name):
    compare(tmp_path / "project", name)


@pytest.mark.mindspore
def test_the_files_of_mindspores_native_readers_and_writers_are_recorded(tmp_path):
    from PIL import Image

    folder = write(tmp_path / "project/mindspore", {"a.csv": "v\n1\n", "b.txt": "b\n", "c.txt": "c\n"})
    (folder / "images/cat").mkdir(parents=True)
    for name in ("e.png", "images/cat/1.png", "images/cat/2.png"):
        Image.new("RGB", (4, 4)).save(folder / name)
    compare(tmp_path / "project", "mindspore")
    compare(tmp_path / "project", "mindrecord")
