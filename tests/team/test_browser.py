"""What a person sees in a fresh browser."""

import re

import pytest
import requests

import boaw_mlops
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.jobs import report_link
from tests.support import BIN, PATIENCE, free_port, server, tiny, working_in
from tests.team.stack import chromium
from tests.team.users import output_of
from tests.tracking.projects import FACTS, SMALL, unpack

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("team")]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def page(browser, users):
    context = browser.new_context(
        viewport={"width": 1600, "height": 1000},
        http_credentials={"username": users[0].name, "password": users[0].password},
    )
    context.set_default_timeout(PATIENCE * 1000 / 3)
    yield context.new_page()
    context.close()


@pytest.fixture
def laptop(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(PATIENCE * 1000 / 3)
    yield context.new_page()
    context.close()


def cells(page, column):
    return page.locator(f'[role=gridcell][col-id="{column}"]')


def shown(page, runs, *columns):
    """Give these columns of the runs table by run ID, from the top, once it shows these runs."""
    for run in runs:
        page.locator(f'[role=gridcell] a[href$="{run.info.run_id}"]').wait_for()
    cells(page, columns[0]).first.wait_for()
    rows = {}
    for index in range(cells(page, columns[0]).count()):
        row = page.locator(f'[role=row][row-index="{index}"]')
        run_id = cells(row, "attributes.`Run Name`").locator("a").get_attribute("href")[-32:]
        rows[run_id] = tuple(cells(row, column).inner_text() for column in columns)
    return rows


def assert_shows_points(page, runs):
    rows = shown(page, runs, "metrics.`cv_uar`", "params.`N`", "params.`C`")
    assert {run_id: (float(uar), n, c) for run_id, (uar, n, c) in rows.items()} == {
        run.info.run_id: (
            pytest.approx(run.data.metrics["cv_uar"]),
            run.data.params["N"],
            run.data.params["C"],
        )
        for run in runs
    }
    return list(rows)


def assert_shows_jobs(page, runs):
    """These, the newest first, with what they scored and chose."""
    rows = shown(page, runs, "metrics.`test_uar`", "tags.`N`", "tags.`C`", "tags.`weights`")
    newest_first = [r.info.run_id for r in sorted(runs, key=lambda r: -r.info.start_time)]
    assert [run_id for run_id in rows if run_id in newest_first] == newest_first
    for run in runs:
        (uar, n, c, weights), params = rows[run.info.run_id], run.data.params
        assert float(uar) == pytest.approx(run.data.metrics["test_uar"])
        read = {
            f"chosen.{stream}.{setting}": float(value)
            for setting, cell in {"N": n, "C": c, "weight": weights}.items()
            for stream, value in map(str.split, cell.split(", "))
        }
        assert read == {k: float(v) for k, v in params.items() if k.startswith("chosen.")}


def follow(page, name):
    """Follow a link in this tab, since a new one would load the whole UI again."""
    link = page.get_by_role("link", name=name, exact=True)
    page.goto(link.evaluate("link => link.href"))


def wait_for_report(page):
    report = page.frame_locator("iframe")
    report.get_by_role("heading", name="Scores").wait_for()
    assert report.locator("img").first.evaluate("i => i.decode().then(() => i.naturalWidth)") > 0


def test_boaw_ui_shows_every_job_in_one_table_and_stays_out_of_genai(laptop, manifest, tmp_path):
    port, log = free_port(), tmp_path / "ui.log"
    with (
        working_in(unpack(tmp_path), tmp_path / "cache"),  # It has two jobs of release 0.1.0.
        server([BIN / "boaw", "ui", "--port", port], port, log, health="/health"),
    ):
        new = boaw_mlops.run(manifest, tiny(SMALL, outer_folds=2), name="nested", jobs=1)
        with connect() as client:
            ids = [new.run_id, *(FACTS[alias]["run_id"] for alias in ("champion", "challenger"))]
            runs = list(map(client.get_run, ids))
            for _ in range(100):  # As many as the UI loads at once.
                client.create_run(runs[0].info.experiment_id, tags={"mlflow.parentRunId": ids[0]})

        laptop.goto(re.search(r"^http\S+", log.read_text(), re.MULTILINE)[0])
        assert_shows_jobs(laptop, runs)
        nested = shown(laptop, runs, "metrics.`nested_uar`")
        assert len(nested) == len(runs)
        assert float(nested[new.run_id][0]) == pytest.approx(new.nested)
        box = cells(laptop, "tags.`weights`").first.bounding_box()
        assert box["x"] + box["width"] < 1280

        laptop.get_by_role("link", name=runs[0].info.run_name, exact=True).click()
        laptop.get_by_text(f"Nested {100 * new.nested:.1f}").wait_for()
        assert laptop.get_by_role("link", name="Model registry").is_visible()  # Not so in GenAI.
        laptop.get_by_role("link", name="members", exact=True).click(trial=True)  # Not covered.
        laptop.go_back()
        assert_shows_jobs(laptop, runs)
        laptop.go_forward()
        follow(laptop, "members")
        laptop.wait_for_url(re.compile("searchFilter"))
        laptop.reload()
        cells(laptop, "params.`seed`").first.wait_for()

        laptop.set_viewport_size({"width": 514, "height": 800})  # MLflow's narrowest pane.
        laptop.goto(report_link(new.run_id))
        assert laptop.locator("#scores .scroll").evaluate("e => e.scrollWidth <= e.clientWidth")


def test_on_a_server_one_table_shows_the_jobs_of_all_users(page, users, jobs):
    page.goto(output_of(users[0].start("boaw", "ui")).split()[-1])
    assert_shows_jobs(page, [job.parent for job in jobs])


def test_the_printed_link_leads_to_the_scores_the_report_and_the_model(page, jobs):
    job = jobs[0]
    page.goto(job.report)
    wait_for_report(page)
    page.goto(job.link)
    page.get_by_text(f"Test {100 * job.parent.data.metrics['test_uar']:.1f}").wait_for()
    page.get_by_text("it is optimistic").wait_for()
    follow(page, "report")
    wait_for_report(page)

    page.get_by_role("tab", name="Overview").click()
    page.locator(f'a[href="#/models/{job.name}/versions/1"]').first.click()
    page.get_by_text("Predicts: calm, excited, tired").wait_for()
    text = page.inner_text("body")
    assert "champion" in text
    assert f"Data digest: {job.parent.data.tags['boaw.data_digest']}" in text
    assert re.search(rf"model\s+{100 * job.parent.data.metrics['cv_uar']:.1f}", text)


def test_the_links_of_a_model_version_work(page, stack, jobs):
    job = jobs[0]
    version = f"{stack.url(5000)}/#/models/{job.name}/versions/1"
    for kind in ("trial", "member"):
        page.goto(version)
        follow(page, f"{kind}s")
        top = job.user.client.get_run(assert_shows_points(page, job.runs(kind))[0]).data.params
        assert [top[key] for key in "NC"] == [
            job.parent.data.params[f"chosen.boaw.{key}"] for key in "NC"
        ]
    page.goto(version)
    follow(page, "report")
    wait_for_report(page)
    page.goto(version)
    follow(page, "run")
    page.get_by_text(job.parent.info.run_id, exact=True).wait_for()


def test_optuna_dashboard_opens_the_studies_and_each_trial_names_its_run(page, stack, jobs):
    dashboard = stack.url(8080)
    studies = requests.get(f"{dashboard}/api/studies").json()["study_summaries"]
    ids = {study["study_name"]: study["study_id"] for study in studies}
    for job in jobs:
        name = job.parent.data.tags["boaw.study.global.boaw"]
        trials = requests.get(f"{dashboard}/api/studies/{ids[name]}").json()["trials"]
        named = {
            attribute["value"]: trial["values"][0]
            for trial in trials
            for attribute in trial["user_attrs"]
            if attribute["key"] == "mlflow_run_id"
        }
        assert named == {run.info.run_id: run.data.metrics["merit"] for run in job.runs("trial")}

    page.goto(dashboard)
    page.get_by_text(name).wait_for()
    page.goto(f"{dashboard}/dashboard/studies/{ids[name]}/trials?numbers=0")
    page.get_by_text(next(iter(named))).wait_for()
