import ast
import configparser
import pathlib
import re
import sys

ROOT = pathlib.Path(__file__).parents[1]
PACKAGE = ROOT / "vps_jax"
# A module imports only from its own name, and from names before it.
ORDER = """errors structures registry config runtime ops io cameras display metrics tracking nn
formats datasets pipeline models weights inference evaluation training commands main""".split()  # noqa: SIM905


def imports(path):
    """Each as the parts of its dotted name."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None)
            yield from (f"{module}.{x.name}".split(".")[not module :] for x in node.names)


def test_imports_run_one_way():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        level = ORDER.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for top, *inner in imports(path):
            assert top != "vps_jax" or ORDER.index(inner[0]) <= level, f"{path} imports {inner}"


def test_few_modules_lie_at_the_top_and_ops_use_jax_alone():
    assert len(list(PACKAGE.glob("*.py"))) <= 7
    used = {name[0] for path in PACKAGE.glob("ops/**/*.py") for name in imports(path)}
    assert used - sys.stdlib_module_names <= {"jax", "jaxtyping", "numpy", "vps_jax"}


def test_the_package_declares_what_it_imports():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    imported = {name[0].lower() for path in PACKAGE.rglob("*.py") for name in imports(path)}
    modules = {
        "absl_py": "absl",
        "opencv_python_headless": "cv2",
        "orbax_checkpoint": "orbax",
        "pillow": "pil",
        "protobuf": "google",
    }
    lines = setup["options"]["install_requires"].lower().replace("-", "_").split()
    declared = {modules.get(name, name) for name in (re.match(r"\w+", line)[0] for line in lines)}
    assert imported - declared - sys.stdlib_module_names == {"vps_jax", "tensorflow"}  # An extra.
    assert declared - imported == {"flatbuffers", "importlib_resources"}  # See setup.cfg.
