"""Without --evals the plugin costs nothing."""

import sys

import pytest


@pytest.mark.slow
def test_nothing_is_imported_written_or_printed(pytester):
    pytester.makefile(".eval.yaml", broken="cases: [")
    pytester.makepyfile(
        f"""
        import sys
        from pytest_verdict import Suite

        unread = Suite(cases="absent.csv", metrics=["faithfulness"])

        def test_modules():
            ours = {{name for name in sys.modules if name.startswith("pytest_verdict")}}
            assert len(ours) <= 7, ours
            known = {set(sys.stdlib_module_names)!r} | {{"pytest_verdict"}}
            import pytest_verdict
            for name in ours:
                for value in vars(sys.modules[name]).values():
                    home = getattr(value, "__module__", None) or getattr(value, "__name__", "sys")
                    assert home.partition(".")[0] in known | {{"pytest", "_pytest"}}, (name, home)
            assert not {{"pydantic", "yaml", "httpx2", "anthropic", "numpy"}} & set(sys.modules)
        """
    )
    result = pytester.runpytest_subprocess("--disable-plugin-autoload", "-p", "verdict")
    result.assert_outcomes(passed=1)
    assert "evals" not in str(result.stdout)
    assert not (pytester.path / ".evals").exists()


def test_evals_are_skipped_with_the_reason(pytester):
    pytester.makepyfile(
        """
        import pytest

        @pytest.mark.evals
        def test_marked(): raise AssertionError

        def test_judge(judge): raise AssertionError

        def test_budget(budget): raise AssertionError
        """
    )
    result = pytester.runpytest(
        "--disable-plugin-autoload", "-p", "verdict", "-rs", "--strict-markers"
    )
    result.assert_outcomes(skipped=3)
    result.stdout.fnmatch_lines(["SKIPPED*run it with --evals"])


def test_someone_elses_budget_fixture_is_untouched(pytester):
    pytester.makepyfile(
        """
        import pytest

        @pytest.fixture
        def budget(): return 100

        def test_own(budget, request):
            assert budget == 100
            assert not request.node.get_closest_marker("evals")
        """
    )
    for flags in ([], ["--evals"]):
        result = pytester.runpytest("--disable-plugin-autoload", "-p", "verdict", *flags)
        result.assert_outcomes(passed=1)
