//! A Python sampler that imports its own project by name runs the hashed, patched files, or the run is an error.

use crate::support::Desk;

const FEW: &str = "--cases top-k/33";
const WRAPPER: &str =
    "def mask(logits, k, p):\n    IMPORT\n    return core.mask(logits, k, p, p * 0 + 1, p * 0)\n";

fn lazily(import: &str) -> String {
    WRAPPER.replace("IMPORT", import)
}

/// A sampler with its text, and sort.py as `core`. `pr.patch`, whose paths start at `root`, breaks that and adds a comment
/// to the sampler, so that it is never refused for changing nothing.
fn project(sampler: (&str, &str), core: &str, packages: &str, root: &str) -> Desk {
    let desk = Desk::new();
    desk.write(sampler.0, sampler.1);
    desk.write(core, desk.read("sort.py"));
    packages.split_whitespace().for_each(|package| desk.write(&format!("{package}/__init__.py"), ""));
    desk.edit("sort.py", "wrong.txt", "[:k]", "[: k + 1]");
    desk.write("commented.txt", format!("{}# Reviewed.\n", sampler.1));
    for (old, new) in [(core, "wrong.txt"), (sampler.0, "commented.txt")] {
        let path = old.split_once('/').map(|(_, path)| format!("{root}{path}")).unwrap();
        desk.sh(1, &format!("diff -u --label a/{path} --label b/{path} {old} {new} >> pr.patch"));
    }
    desk
}

#[track_caller]
fn gate(desk: &Desk, code: i32, before: &str, sampler: &str) -> crate::support::Printed {
    desk.sh(
        code,
        &format!("rm -rf b; {before} samplegate gate --baseline {sampler} --patch pr.patch {FEW} --out b"),
    )
}

#[test]
fn the_patched_package_runs_however_the_sampler_imports_it() {
    let texts = [
        "from pkg.core import mask\n".to_owned(),
        "import importlib\nmask = importlib.import_module('pk' + 'g.core').mask\n".into(),
        lazily("from pkg import core"),
        lazily("import importlib; core = importlib.import_module('pkg.' + 'CORE'.lower())"),
        "import os, sys\nsys.path.insert(0, os.environ['CHECKOUT'])\nfrom pkg.core import mask\n".into(),
        "from . import core\nimport pkg.core\nassert core is pkg.core\nmask = core.mask\n".into(),
    ];
    for text in texts {
        let desk = project(("r/pkg/main.py", &text), "r/pkg/core.py", "r/pkg", "");
        // It must hide neither the standard library's module nor NumPy's imports.
        desk.write("r/pkg/random.py", "raise SystemExit");
        gate(&desk, 1, "CHECKOUT=$PWD/r PYTHONPATH=$PWD/r", "r/pkg/main.py").says("keeps too many");
        desk.sh(
            0,
            "cmp wrong.txt b/sources/candidate/pkg/core.py; cmp sort.py r/pkg/core.py; samplegate verify b",
        );
    }
}

#[test]
fn the_patched_package_runs_however_it_is_laid_out() {
    let layouts = [
        ("r/src/pkg/main.py", "pkg.core", "r/src/pkg/core.py", "r/src/pkg", "r/src"),
        (
            "r/pkg/a/b/c/main.py",
            "pkg.ops.core",
            "r/pkg/ops/core.py",
            "r/pkg r/pkg/a r/pkg/a/b r/pkg/a/b/c",
            "",
        ),
        ("r/space/main.py", "space.core", "r/space/core.py", "", "r"),
        ("r/space/pkg/main.py", "space.pkg.core", "r/space/pkg/core.py", "r/space/pkg", "r"),
        ("r/pkg/main.py", "sibling.core", "r/sibling/core.py", "r/pkg r/sibling", "r"),
        (
            "r/libs/a/pkg/main.py",
            "other.core",
            "r/libs/b/other/core.py",
            "r/libs/a/pkg r/libs/b/other",
            "r/libs/b",
        ),
        ("r/tools/main.py", "pkg.core", "r/src/pkg/core.py", "r/src/pkg", "r/src"),
    ];
    for (sampler, module, core, packages, path) in layouts {
        let desk = project((sampler, &format!("from {module} import mask\n")), core, packages, "");
        gate(&desk, 1, &format!("git init -q r; PYTHONPATH={path}"), sampler).says("keeps too many");
    }
    let desk = project(("r/pkg/main.py", "from pkg import exported as mask\n"), "r/pkg/core.py", "", "");
    desk.write("r/pkg/__init__.py", "from pkg.core import mask as exported\nfrom pkg.main import mask\n");
    gate(&desk, 1, "PYTHONPATH=r", "r/pkg/main.py").says("keeps too many");
}

#[test]
fn an_installed_or_editable_copy_never_stands_in_for_the_patched_one() {
    let desk = project(("r/pkg/main.py", "from pkg.core import mask\n"), "r/pkg/core.py", "r/pkg", "src/");
    let site = "x/site-packages";
    let finder = "import importlib.util as u, os, sys\nclass Finder:\n    def find_spec(name, path, target=None):\n        \
        file = os.path.join(os.environ['CHECKOUT'], *name.split('.'))\n        \
        if name.startswith('pkg'): return u.spec_from_file_location(name, file + ('.py' if path else '/__init__.py'))\n\
        sys.meta_path.insert(0, Finder)\n";
    let hooks = [finder, "import os, site\nsite.addsitedir(os.path.dirname(__file__))\nimport pkg.core\n"];
    desk.write(&format!("{site}/pkg.pth"), desk.path("r").to_str().unwrap());
    for hook in hooks {
        desk.write(&format!("{site}/sitecustomize.py"), hook);
        gate(&desk, 1, &format!("CHECKOUT=$PWD/r PYTHONPATH={site}"), "r/pkg/main.py").says("keeps too many");
    }
    desk.sh(0, &format!("rm {site}/*; cp -r r/pkg {site}"));
    for sampler in ["r/pkg/main.py", &format!("{site}/pkg/main.py")] {
        gate(&desk, 1, &format!("PYTHONPATH={site}"), sampler).says("keeps too many");
    }
}

#[test]
fn each_of_two_checkouts_runs_its_own_files() {
    let layouts = [
        ("pkg.core", "pkg/core.py", "old/pkg"),
        ("pkg.core", "pkg/core.py", ""),
        ("sibling.core", "sibling/core.py", "old/pkg old/sibling"),
    ];
    for (module, core, packages) in layouts {
        let text = format!("from {module} import mask\n");
        let desk = project(("old/pkg/main.py", &text), &format!("old/{core}"), packages, "");
        desk.sh(0, &format!("cp -r old new; cp wrong.txt new/{core}"));
        for path in ["old", "new"] {
            let gate = format!(
                "PYTHONPATH={path} samplegate gate --baseline old/pkg/main.py --candidate new/pkg/main.py"
            );
            desk.sh(1, &format!("{gate} {FEW}")).says("keeps too many");
        }
    }
}

#[test]
fn a_patch_may_start_to_import_the_package() {
    let desk = project(("r/pkg/main.py", "from core import mask\n"), "r/pkg/core.py", "r/pkg r/other", "");
    desk.sh(0, "cp wrong.txt r/other/core.py");
    desk.write("pr.patch", "--- a/pkg/main.py\n+++ b/pkg/main.py\n@@ -1 +1,3 @@\n-from core import mask\n+from other.core import (\n+    mask,\n+)\n");
    gate(&desk, 1, "PYTHONPATH=r", "r/pkg/main.py").says("keeps too many");
}

#[test]
fn a_patch_may_edit_what_it_starts_to_import_and_import_from_a_new_file() {
    let desk =
        project(("r/pkg/main.py", "from pkg.core import mask\n"), "r/pkg/core.py", "r/pkg r/a r/b", "");
    desk.write("r/a/hop.py", "# from b.core import mask\n");
    desk.sh(0, "cp wrong.txt r/b/core.py; cp -r r new; cd new; git init -q; git add .");
    desk.write("new/pkg/main.py", "from pkg.fresh import mask\n");
    desk.write("new/pkg/fresh.py", "if True: from a.hop \\\n    import mask\n");
    desk.write("new/a/hop.py", "from b.core import mask\n");
    desk.sh(0, "cd new; git add -N .; git diff > ../pr.patch");
    gate(&desk, 1, "PYTHONPATH=r", "r/pkg/main.py").says("keeps too many");
}

#[test]
fn a_pull_request_may_edit_packaging_that_the_sampler_does_not_read() {
    let desk = project(("r/src/main.py", "from core import mask\n"), "r/src/core.py", "", "");
    let edit = |path: &str| {
        desk.write(&format!("r/{path}"), "old\n");
        desk.write(
            "pr.patch",
            desk.read("pr.patch") + &format!("--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-old\n+new\n"),
        );
    };
    let beside = ["pyproject.toml", "requirements-dev.txt", ".github/workflows/ci.yml", "tests/rows.json"];
    beside.into_iter().for_each(edit);
    gate(&desk, 1, "", "r/src/main.py").says("keeps too many");
    let listed = desk.json("b/results.json").to_string();
    assert!(beside.iter().all(|path| listed.contains(path)), "{listed}");
    // As quilt keeps it. The record of what was skipped must verify without the series file.
    desk.sh(0, "mkdir patches; sed 's,^--- a/,--- r.orig/,; s,^+++ b/,+++ r/,' pr.patch > patches/pr.diff");
    desk.write("patches/series", "pr.diff -p1 # From upstream\n");
    desk.write("q.toml", "baseline = 'r/src/main.py'\nseries = 'patches/series'");
    desk.run(1, &format!("gate q.toml {FEW} --out q")).says("keeps too many");
    desk.run(0, "verify q");

    desk.write("r/src/core.py", desk.read("sort.py") + "open(__import__('os').environ['DATA']).read()\n");
    gate(&desk, 2, "DATA=$PWD/r/tests/rows.json", "r/src/main.py").says("a patch edits tests/rows.json");
    edit("src/table.json");
    gate(&desk, 2, "", "r/src/main.py").says("src/table.json, which main.py could read as data");
}

#[test]
fn code_that_runs_from_outside_the_hashed_files_is_an_error() {
    for text in ["from library.core import mask\n".to_owned(), lazily("from library import core")] {
        let desk =
            project(("r/main.py", &text), "site-packages/library/core.py", "site-packages/library", "");
        gate(&desk, 2, "PYTHONPATH=site-packages", "r/main.py").says("a patch edits library/core.py");
        desk.sh(0, &format!("PYTHONPATH=site-packages samplegate audit r/main.py {FEW}"));
    }
    let by_path =
        "import os, runpy, types; core = types.SimpleNamespace(**runpy.run_path(os.environ['CORE']))";
    for text in [lazily(by_path), format!("{by_path}\n{}", lazily("pass"))] {
        let desk = project(("r/main.py", &text), "r/core.py", "", "");
        desk.sh(2, &format!("CORE=$PWD/r/core.py samplegate audit r/main.py {FEW}"))
            .says("r/core.py, a module of its own");
    }
}

#[test]
fn a_file_that_is_run_by_its_path_beside_the_sampler_is_hashed() {
    let text = "import os, runpy\nmask = runpy.run_path(os.path.dirname(__file__) + '/core.py')['mask']\n";
    let desk = project(("r/main.py", text), "r/core.py", "", "");
    gate(&desk, 1, "", "r/main.py").says("keeps too many");
    desk.sh(0, "cmp wrong.txt b/sources/candidate/core.py");
}

#[test]
fn a_folder_that_only_shares_the_name_of_a_library_does_not_hide_it() {
    let desk = Desk::new();
    desk.write("r/scipy/__init__.py", "");
    desk.write("r/scipy/main.py", format!("import scipy.version\n{}", desk.read("sort.py")));
    desk.run(0, &format!("audit r/scipy/main.py {FEW} --out b"));
    desk.sh(0, "cmp r/scipy/main.py b/sources/candidate/main.py");
}
