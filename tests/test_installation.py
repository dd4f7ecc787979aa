"""The package as users get it: from a wheel or a git URL, in a new environment, far from the checkout."""

import csv
import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import mindinsight
from tests.support.manual import commands_of, follow, output_of
from tests.support.programs import ROOT, require_program, unavailable

pytestmark = pytest.mark.system
_PACKAGES = ("lineage", "trainer")


def variables():
    """Nothing is compiled when it is installed, so the first command must be able to keep its bytecode."""
    dropped = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "GIT_")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)}


def run(*command, cwd, status=0):
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=variables())
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that a file which .gitignore hides is missed here too."""
    folder = tmp_path_factory.mktemp("repository")
    for path in ROOT.iterdir():
        if path.name in (*_PACKAGES, "tests", "benchmarks", "examples"):
            shutil.copytree(path, folder / path.name, ignore=shutil.ignore_patterns("__pycache__"))
        elif path.is_file() and path.name != ".git":
            shutil.copy(path, folder)
    settings = ("user.name=tests", "user.email=", "commit.gpgsign=false", f"core.hooksPath={os.devnull}")
    git = [require_program("git"), *(word for setting in settings for word in ("-c", setting))]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        run(*git, *arguments, cwd=folder)
    return folder


@dataclass
class Installation:
    home: Path

    def pip(self, *arguments):
        run(self.home / "env/bin/pip", "--disable-pip-version-check", *arguments, cwd=self.home)

    def install(self, source, extras=""):
        self.pip("install", "--no-compile", f"mindlineage{extras} @ {source}")

    def files(self):
        """The digest of each installed file, and of the metadata that names the dependencies and extras."""
        (record,) = self.home.glob("env/lib/*/site-packages/mindlineage-*.dist-info/RECORD")
        rows = csv.reader(record.read_text().splitlines())
        return {name: digest for name, digest, _ in rows if not name.endswith("direct_url.json")}

    def lineage(self, *arguments, status=0):
        return run(self.home / "env/bin/lineage", *arguments, cwd=self.home, status=status)

    def listed(self, folder):
        return json.loads(self.lineage("ls", folder, "--format", "json").stdout)


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """An empty environment. Its pip also builds the wheel, since the tests' own environment may have none."""
    home = tmp_path_factory.mktemp("home")
    run(sys.executable, "-m", "venv", "env", cwd=home)
    return Installation(home)


@pytest.fixture(scope="module")
def wheel(repository, installation):
    installation.pip("wheel", "--no-deps", repository)
    (built,) = installation.home.glob("mindlineage-*.whl")
    return built


def test_the_wheel_holds_every_file_that_the_packages_use_and_no_other_package(wheel, repository):
    with zipfile.ZipFile(wheel) as archive:
        sizes = {info.filename: info.compress_size for info in archive.infolist()}
    paths = [path for package in _PACKAGES for path in (repository / package).rglob("*") if path.is_file()]
    sources = {path.relative_to(repository).as_posix() for path in paths if path.name != "biome.json"}
    assert {name for name in sizes if ".dist-info/" not in name} == sources
    assert {"trainer/lenet/sample/LICENSE.txt", "lineage/report/page/index.html"} <= sources
    assert 1_000_000 < sum(size for name, size in sizes.items() if "/sample/" in name) <= 1_500_000


@pytest.mark.timeout(1200)
def test_the_commands_work_bare_and_then_with_each_extra(installation, repository, wheel):
    """One story, since each step needs the environment that the one before has left."""
    installation.pip("install", "--no-compile", "rich==10.9.0")  # mindquantum pins it.
    installation.install(wheel.as_uri())
    works_without_extras(installation)
    installation.install(wheel.as_uri(), "[report]")
    installation.lineage("report", "fakes", "--output", "report.html")
    assert "train_3" in (installation.home / "report.html").read_text(encoding="utf-8")
    lend_mindspore(installation)
    runs_the_readmes_commands(installation, repository, wheel.as_uri(), installation.home / "from-wheel")
    installation.lineage("train", "--train_url", "trained", "--batch_size", "256")
    (trained,) = installation.listed("trained")
    assert (trained["status"], trained["network"], trained["epoch"]) == ("completed", "LeNet5", 1)
    shown = installation.lineage("show", f"trained/{trained['run']}", "--format", "json").stdout
    assert "site-packages/trainer/lenet/sample" in shown

    # An install with the same files and requirements does all of the above too.
    from_wheel = installation.files()
    installation.pip("uninstall", "--yes", "mindlineage")
    git_url = repository.as_uri().replace("file://", "git+file://localhost")  # Older pips insist on a host.
    runs_the_readmes_commands(installation, repository, git_url, installation.home / "from-git")
    assert installation.files() == from_wheel
    assert list(installation.home.glob("env/lib/*/site-packages/rich-10.9.0.dist-info"))


def works_without_extras(installation):
    installation.lineage("fake", "fakes", "--runs", "3")
    assert [run["run"] for run in installation.listed("fakes")] == ["train_1", "train_2", "train_3"]
    installation.lineage("export", "tensorboard", "fakes", "--output", "logs")
    for extra, arguments in (
        ("mindspore", ["train"]),
        ("report", ["report", "fakes"]),
        ("mlflow", ["export", "mlflow", "fakes", "--tracking-uri", "sqlite:///mlflow.db"]),
    ):
        (line,) = installation.lineage(*arguments, status=1).stderr.splitlines()
        assert f"add the '{extra}' extra" in line


def runs_the_readmes_commands(installation, repository, source, start):
    """The last one is a server, so it is asked and then stopped."""
    install, *commands, view = commands_of("README.md")
    installation.install(source, re.fullmatch(r'pip install --prefer-binary "\.(.*)"', install)[1])
    folder = shutil.copytree(repository / "examples/pipeline", start / "examples/pipeline")
    programs = installation.home / "env/bin"
    outputs = follow(commands, start, programs, variables())

    assert re.search(r"(?s)Written by\s+predict.*Sources.*raw.csv", output_of(outputs, "lineage trace"))
    assert "predictions.csv" in output_of(outputs, "lineage impact")
    assert "identical" in output_of(outputs, "lineage reproduce").lower()
    assert (folder / "report.html").is_file()
    program, *arguments = shlex.split(view)
    with mindinsight.view_command([programs / program, *arguments], cwd=folder, env=variables()) as started:
        process, server = started
        assert sorted(server.rows()) == ["./train"]
    assert process.returncode == 0


def lend_mindspore(installation):
    """It takes minutes to unpack, so pip is shown the one that the tests have, behind its own packages."""
    spec = importlib.util.find_spec("mindspore") or unavailable("MindSpore is not installed")
    (packages,) = installation.home.glob("env/lib/*/site-packages")
    (packages / "lent.pth").write_text(str(Path(spec.origin).parents[1]))
