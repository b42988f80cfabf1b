"""What a person sees in a fresh browser."""

import re

import pytest
import requests

from tests.support import PATIENCE
from tests.team.stack import chromium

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


def shown(page, runs):
    """Give N, C and UAR of each row of the runs table, once it shows these runs."""
    for run in runs:
        page.get_by_role("link", name=run.info.run_name, exact=True).wait_for()
    columns = ["attributes.`Run Name`", "params.`N`", "params.`C`", "metrics.`cv_uar`"]
    cells = [page.locator(f'[role=gridcell][col-id="{column}"]') for column in columns]
    cells[-1].first.wait_for()
    rows = zip(*(each.all_inner_texts() for each in cells), strict=True)
    return {name.splitlines()[-1]: (n, c, float(uar)) for name, n, c, uar in rows}


def logged(runs):
    return {
        run.info.run_name: (
            run.data.params.get("N", "-"),
            run.data.params.get("C", "-"),
            pytest.approx(run.data.metrics["cv_uar"]),
        )
        for run in runs
    }


def follow(page, name):
    """Follow a link in this tab, since a new one would load the whole UI again."""
    link = page.get_by_role("link", name=name, exact=True)
    page.goto(link.evaluate("link => link.href"))


def wait_for_report(page):
    report = page.frame_locator("iframe")
    report.get_by_role("heading", name="Scores").wait_for()
    assert report.locator("img").first.evaluate("i => i.decode().then(() => i.naturalWidth)") > 0


def test_the_printed_link_leads_to_the_trials_the_report_and_the_model(page, jobs):
    job = jobs[0]
    page.goto(job.link)
    assert shown(page, job.runs()) == logged(job.runs())

    page.get_by_role("link", name=job.parent.info.run_name, exact=True).click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html", exact=True).click()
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
    for name, kind in {"the studies' trials": "trial", "seed models": "member"}.items():
        page.goto(version)
        follow(page, name)
        assert shown(page, job.runs(kind)) == logged(job.runs(kind))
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
