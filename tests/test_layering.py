import ast
import pathlib
import subprocess
import sys

import vps_jax

# A module imports only from its own name, and from names before it.
ORDER = """errors process structures parallel config config_files hosts sharding ops io visualize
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
