"""Gets Buffaly as a user would, from the last commit or from the packaged crates, and runs it outside the checkout.

Each way installs the command and has it work, and builds and runs the README's example in a new project.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import model

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()


@dataclass
class Source:
    """Where the crates come from."""

    install: list[str]
    # What stands for a crate's version in a manifest, if anything else does.
    dependency: str | None
    cargo_options: list[str]


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("BUFFALY_")}
    environment = inherited | {"CARGO_TARGET_DIR": str(TARGET), "CARGO_PROFILE_DEV_DEBUG": "false"} | variables
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"FAILED: {' '.join(map(str, command))}")
    return done.stdout


def require(holds: bool, claim: str, seen: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}; the output was {seen!r}")
    print(f"ok   {claim}", flush=True)


def from_git() -> Source:
    url, commit = ROOT.as_uri(), run(ROOT, "git", "rev-parse", "HEAD").strip()
    return Source(["--git", url, "--rev", commit, "buffaly-cli"], f'{{ git = "{url}", rev = "{commit}" }}', [])


def from_packages(folder: Path) -> Source:
    """The archives stand in for crates.io."""
    run(ROOT, "cargo", "package", "--workspace", "--locked")
    version = run(ROOT, "cargo", "pkgid", "buffaly-core").strip().rpartition("#")[2]
    patches = list[str]()
    for name in sorted(crate.name for crate in ROOT.glob("buffaly-*")):
        with tarfile.open(TARGET / "package" / f"{name}-{version}.crate") as archive:
            archive.extractall(folder, filter="data")
        if name != "buffaly-cli":
            patches += ["--config", f"patch.crates-io.{name}.path={json.dumps(str(folder / f'{name}-{version}'))}"]
    return Source(["--path", str(folder / f"buffaly-cli-{version}")], None, patches)


def check_command(source: Source, folder: Path, address: str) -> None:
    run(folder, "cargo", "install", *source.install, *source.cargo_options, "--root", folder)
    (folder / "notes.txt").write_text("The key is under the mat.\n")

    def buffaly(*arguments: str) -> str:
        settings = {"BUFFALY_MODEL": "ollama:qwen3", "BUFFALY_BASE_URL": address, "BUFFALY_SEARCH": "keyword"}
        return run(folder, folder / "bin" / "buffaly", *arguments, XDG_DATA_HOME=str(folder / ".buffaly"), **settings)

    for turn in 1, 2:
        answer = buffaly("send", "Home", "Where is the key?")
        require(f"Turn {turn}:" in answer and "under the mat" in answer, f"the command runs turn {turn}", answer)
    found = buffaly("search", "mat")
    require("under the mat" in found, "the command finds what it read", found)


def check_example(source: Source, folder: Path, address: str) -> None:
    readme = (ROOT / "README.md").read_text()
    code, manifest = (re.findall(rf"```{kind}\n(.*?)```", readme, re.DOTALL)[0] for kind in ("rust,no_run", "toml"))
    if source.dependency:
        manifest = re.sub(r'(?m)^(buffaly-\w+) = "[^"]*"', rf"\1 = {source.dependency}", manifest)
    run(folder, "cargo", "new", "--quiet", "--vcs=none", "readme")
    project = folder / "readme"
    (project / "src" / "main.rs").write_text(code)
    (project / "Cargo.toml").write_text((project / "Cargo.toml").read_text().replace("[dependencies]\n", manifest))
    for turn in 1, 2:
        answer = run(project, "cargo", "run", *source.cargo_options, OLLAMA_HOST=address)
        require(answer == f"Turn {turn}: Order 1042 left the depot today.\n", f"the example runs turn {turn}", answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=["git", "packages"])
    parser.add_argument("--only", choices=["command", "example"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="buffaly-release-") as name, model.running() as address:
        folder = Path(name)
        source = from_git() if options.way == "git" else from_packages(folder)
        if options.only != "example":
            check_command(source, folder, address)
        if options.only != "command":
            check_example(source, folder, address)


if __name__ == "__main__":
    main()
