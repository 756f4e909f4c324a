import ast
import configparser
import pathlib
import re
import subprocess
import sys

import vps_jax

# A module imports only from its own name, and from names before it.
ORDER = """errors process structures parallel config hosts sharding ops io visualize
panorama metrics tracking datasets nn models model_files checkpoints optimizer weights predict
predict_files score evaluate pages report retrack track_files compare compare_report export training
commands main""".split()  # noqa: SIM905


def test_imports_run_one_way():
    root = pathlib.Path(vps_jax.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        level = ORDER.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "vps_jax":
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert ORDER.index(name) <= level, f"{path} imports {name}"


def test_help_needs_no_jax():
    program = "import sys, vps_jax.main; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_the_package_declares_what_it_imports_and_ships_every_folder():
    root, setup = pathlib.Path(__file__).parents[1], configparser.ConfigParser()
    setup.read(root / "setup.cfg")
    folders = {
        ".".join(path.parent.relative_to(root).parts) for path in root.glob("vps_jax/**/*.py")
    }
    assert {*setup["options"]["packages"].split()} == folders | {"vps_jax.configs"}

    imported = set()
    for path in root.glob("vps_jax/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [x.name for x in node.names]
                imported |= {name.partition(".")[0].lower() for name in names}
    modules = {
        "opencv_python_headless": "cv2",
        "orbax_checkpoint": "orbax",
        "pillow": "pil",
        "protobuf": "google",
    }
    lines = setup["options"]["install_requires"].lower().replace("-", "_").split()
    declared = {modules.get(name, name) for name in (re.match(r"\w+", line)[0] for line in lines)}
    assert imported - declared - sys.stdlib_module_names == {"vps_jax", "tensorflow"}  # An extra.
    assert declared - imported == {
        "absl_py",
        "flatbuffers",
        "importlib_resources",
    }  # See setup.cfg.
