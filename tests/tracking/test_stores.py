"""Stores that several commands share, and their names, views and versions."""

import json
import os
import sqlite3
from contextlib import closing
from urllib.parse import parse_qs

import mlflow
import pytest
from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy import create_engine, text

import boaw_mlops
from boaw_mlops import BoawError, InputError
from boaw_mlops.base.records import digest
from boaw_mlops.base.sqlite import create_if_missing
from boaw_mlops.registry.publishing import name_lock, tag
from boaw_mlops.registry.versions import Version
from boaw_mlops.tracking import flavor
from boaw_mlops.tracking.connection import connect
from boaw_mlops.tracking.run_tree import data_tags
from boaw_mlops.tracking.runs import Run
from boaw_mlops.tracking.views import save_views
from boaw_mlops.training.study import open_storage
from tests.support import BOAW_ONLY, tiny, working_in
from tests.tracking.projects import FACTS, MANIFEST, SMALL

VIEW = "mlflow.sharedViewState."
CHAMPION = FACTS["champion"]["run_id"]


def test_a_store_that_appears_during_creation_is_kept(tmp_path):
    def create_tables(url):
        with closing(sqlite3.connect(tmp_path / "new.db")) as quicker:
            quicker.execute("CREATE TABLE theirs (x)")
        engine = create_engine(url)
        with engine.begin() as connection:
            connection.execute(text("CREATE TABLE ours (x)"))
        return engine

    create_if_missing(f"sqlite:///{tmp_path}/new.db", create_tables)
    with closing(sqlite3.connect(tmp_path / "new.db")) as store:
        assert store.execute("SELECT name FROM sqlite_master").fetchall() == [("theirs",)]


def test_each_new_store_has_a_default_experiment_of_its_own(tmp_path):
    defaults = []
    for name in ("a", "b"):
        with working_in(tmp_path / name), connect("create") as client:
            defaults += client.search_experiments()
    assert [each.artifact_location for each in defaults] == [
        str(tmp_path / name / "mlruns" / "0") for name in ("a", "b")
    ]
    assert defaults[0].creation_time < defaults[1].creation_time


@pytest.mark.parametrize(
    ("variable", "opening"),
    [("MLFLOW_TRACKING_URI", connect), ("BOAW_OPTUNA_STORAGE", open_storage)],
)
@pytest.mark.usefixtures("workspace")
def test_a_store_in_memory_is_refused(variable, opening, monkeypatch):
    monkeypatch.setenv(variable, "sqlite:///:memory:")
    with pytest.raises(InputError, match="Name a file"), opening():
        pass


@pytest.mark.parametrize("uri", ["sqlite:///../store/shared.db", "http://127.0.0.1:9"])
def test_commands_in_two_folders_share_the_locks_of_their_store(uri, tmp_path, monkeypatch):
    """Taking a lock opens no store."""
    taken, acquire = [], FileLock.acquire

    def noting(lock, *args, **kwargs):
        taken.append(lock.lock_file)
        return acquire(lock, *args, **kwargs)

    monkeypatch.setattr(FileLock, "acquire", noting)
    for folder in ("a", "b"):
        with working_in(tmp_path / folder, tmp_path / "cache"), monkeypatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", uri)
            with name_lock("moods"), pytest.raises(Timeout):
                acquire(FileLock(taken[0]), blocking=False)
        assert not list((tmp_path / folder).iterdir())


@pytest.mark.parametrize("chosen_in", ["python", "environment", None])
@pytest.mark.usefixtures("project")
def test_connecting_leaves_the_hosts_choice_of_store_as_it_was(chosen_in, monkeypatch, request):
    def state():
        variables = {k: v for k, v in os.environ.items() if k.startswith("MLFLOW_")}
        return variables, mlflow.is_tracking_uri_set(), mlflow.get_tracking_uri()

    if chosen_in == "python":
        mlflow.set_tracking_uri("sqlite:///./mlflow.db")
        request.addfinalizer(lambda: mlflow.set_tracking_uri(None))
    elif chosen_in == "environment":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///./mlflow.db")
    before = state()
    with connect():
        assert state() != before
    assert state() == before


@pytest.mark.usefixtures("project")
def test_studies_of_another_optuna_are_refused_with_the_remedy():
    with closing(sqlite3.connect("optuna.db")) as store, store:
        store.execute("UPDATE alembic_version SET version_num = 'v3.0.0.d'")
    with pytest.raises(InputError, match=r"optuna\.db.*optuna storage upgrade"), open_storage():
        pass


@pytest.mark.usefixtures("project")
def test_experiment_and_model_can_have_the_names_that_unity_catalog_wants(monkeypatch):
    search = MlflowClient.search_model_versions

    def by_name_alone(client, filter_string, **options):
        if not filter_string.startswith("name"):
            raise MlflowException("Unity Catalog searches by name alone.")
        return search(client, filter_string, **options)

    monkeypatch.setattr(MlflowClient, "search_model_versions", by_name_alone)
    assert boaw_mlops.register(CHAMPION, "main.speech.moods") == "models:/main.speech.moods/1"
    names = {"name": "main.speech.moods", "experiment": "/Users/me@example.org/moods"}
    summary = boaw_mlops.run(MANIFEST, tiny(BOAW_ONLY, SMALL), **names)
    codebooks = boaw_mlops.learn_codebooks(MANIFEST, tiny(SMALL), **names)
    assert summary.model_uri == "models:/main.speech.moods/2"
    assert boaw_mlops.load_model("models:/main.speech.moods@challenger")
    with connect() as client:
        for run_id in (summary.run_id, codebooks.split("/")[1]):
            experiment = client.get_experiment(client.get_run(run_id).info.experiment_id)
            assert experiment.name == names["experiment"]
    with pytest.raises(InputError, match="--experiment"):
        boaw_mlops.run(MANIFEST, name="/Users/me/moods")
    with pytest.raises(InputError, match="cannot name an experiment"):
        boaw_mlops.run(MANIFEST, experiment=" ")


@pytest.mark.usefixtures("project")
def test_only_unity_catalog_gets_tags_without_dots(monkeypatch):
    def registry_is(uri):
        """The client keeps to the local store."""
        monkeypatch.setattr("boaw_mlops.registry.publishing.get_registry_uri", lambda: uri)

    for uri in ("sqlite:///uc.db", "databricks", "http://127.0.0.1/uc"):
        registry_is(uri)
        assert tag("boaw.licence", "x" * 2000) == ("boaw.licence", "x" * 2000)
    for uri in ("databricks-uc", "databricks-uc://profile", "uc:http://127.0.0.1"):
        registry_is(uri)
        assert tag("boaw.licence", "x" * 2000) == ("boaw_licence", "x" * 1000)
    boaw_mlops.evaluate(boaw_mlops.register(CHAMPION, "again"), MANIFEST)
    with connect() as client:
        tags = client.get_model_version("again", "1").tags
        assert len(tags) == 3
        assert all(map(str.isidentifier, tags))
        client.delete_registered_model_alias("again", "champion")
        boaw_mlops.register(CHAMPION, "again")  # It has had its alias, so it gets none now.
        assert not client.get_registered_model("again").aliases


def test_any_number_of_data_paths_is_found_again(project):
    paths = [project / f"{'long name ' * 9}{number}.csv" for number in range(200)]
    with connect() as client:
        job = Run(client, client.get_run(FACTS["challenger"]["run_id"]).info)
        for given in (paths, paths[:2]):
            job.log(tags=data_tags(given))
            assert Version.find(client, "models:/moods/2").data_paths == given
        client.set_tag(CHAMPION, "boaw.data_paths", json.dumps(list(map(str, paths))))
        with pytest.raises(InputError, match="cut the list"):
            _ = Version.find(client, "models:/moods/1").data_paths


@pytest.mark.parametrize(("theirs", "ours"), [(1, 25), (29, 10), (38, 1)])
@pytest.mark.usefixtures("project")
def test_the_oldest_views_make_way_and_their_links_still_find_the_rows(theirs, ours):
    own = {f"{VIEW}mine{number}": json.dumps({"createdAt": 0}) for number in range(theirs)}
    with connect() as client:
        for name, value in own.items():
            client.set_experiment_tag("1", name, value)
        for number in range(9):
            newest = client.create_run("1", start_time=2**42 + number).info.run_id
            save_views(client, newest)
        views = {k: v for k, v in client.get_experiment("1").tags.items() if k.startswith(VIEW)}
        assert own.items() <= views.items()
        assert len(views) == theirs + ours < 40
        assert (f"{VIEW}{newest}-trials" in views) == (ours > 1)

        description = client.get_model_version("moods", "1").description
        link = description.partition("[seed models](")[2].partition(")")[0]
        (condition,) = parse_qs(link.partition("?")[2])["searchFilter"]
        found = [run.data.tags for run in client.search_runs(["1"], condition)]
        kinds = [(tags["boaw.kind"], tags["mlflow.parentRunId"]) for tags in found]
        assert kinds == [("member", CHAMPION)] * 2
        assert "viewStateShareKey" not in description


@pytest.mark.usefixtures("project")
def test_a_run_without_artifacts_of_its_own_still_gives_its_logged_model():
    model = boaw_mlops.load_model("models:/moods/1")
    with connect(), mlflow.start_run(experiment_id="0") as run:
        boaw_mlops.log_model(model)
    assert digest(boaw_mlops.load_model(f"runs:/{run.info.run_id}/model")) == digest(model)
    with pytest.raises(InputError, match="Cannot find"):
        boaw_mlops.load_model(f"runs:/{CHAMPION}/mistyped")


def bundling_with(monkeypatch, file, addition):
    """Change the code as a `git pull` would, between its import and its copying."""
    copy_code = flavor._copy_code

    def changed(folder):
        copy_code(folder)
        with (folder / "boaw_mlops" / file).open("a") as source:
            source.write(addition)

    monkeypatch.setattr(flavor, "_copy_code", changed)


@pytest.mark.usefixtures("project")
def test_a_model_whose_bundled_code_is_broken_is_not_registered(monkeypatch):
    bundling_with(monkeypatch, "tracking/flavor.py", "def broken(:\n")
    with pytest.raises(BoawError, match=r"(?s)not registered.*flavor\.py.*SyntaxError"):
        boaw_mlops.register(CHAMPION, "refused")
    with connect() as client:
        assert [model.name for model in client.search_registered_models()] == ["moods"]


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_the_answers_that_are_checked_are_those_of_the_bundled_code(monkeypatch):
    patch = "\nPyfunc.predict = lambda *_, **__: pd.DataFrame({'label': ['other'] * 4})\n"
    bundling_with(monkeypatch, "serving/pyfunc.py", patch)
    with pytest.raises(BoawError, match=r"not registered: .* gives label = 'other'"):
        boaw_mlops.register(CHAMPION, "refused")
