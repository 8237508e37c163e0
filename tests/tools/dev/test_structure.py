"""The lint check of type names and of imports between tests."""

import pytest

from tools.dev.lint import structure


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("struct a { union b { int x; } y; }; enum c\n{ Z };", "a b c"),
        ("typedef struct { struct { int x; } inner; int y, z; } a, *b;", "a b"),
        ("typedef struct a { void (*call)(int x); } b;", "a b"),
        ("void f(void) {\n    typedef float a[4];\n}", "a"),
        ("typedef float a __attribute__((vector_size(4 * sizeof(float))));", "a"),
        ("typedef int (*a)(void (*b)(int), int c);\ntypedef void *d(int (*e)(void));", "a d"),
        ("typedef struct a a; struct b; struct c value = {0};", ""),
        ('/* struct a { */ char *text = "typedef int b;"; // typedef int c;', ""),
    ],
)
def test_every_form_of_definition_is_seen(code, names):
    assert structure.type_names(code) == set(names.split())


def problems(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return structure.problems(root)


def test_the_tiers_headers_count_as_one_file(tmp_path):
    tiers = {f"kernels/cpu/simd/{tier}.h": "typedef float vec;" for tier in ("avx", "neon")}

    assert problems(tmp_path, tiers) == []
    assert problems(tmp_path, {"engine/a.c": "struct vec { int x; };"}) == [
        "the type vec is defined in engine/a.c and kernels/cpu/simd"
    ]


@pytest.mark.parametrize(
    "line", ["import test_a", "from engine.test_a import x", "def f():\n from . import test_a"]
)
def test_an_imported_test_module_is_reported(tmp_path, line):
    assert problems(tmp_path, {"tests/engine/test_a.py": "import support.nets"}) == []
    (problem,) = problems(tmp_path, {"tests/test_b.py": line})
    assert problem.startswith("tests/test_b.py imports test_a")
