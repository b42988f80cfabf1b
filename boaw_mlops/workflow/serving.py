"""A model behind the scoring server."""

import uvicorn

from boaw_mlops.base.ports import check_port
from boaw_mlops.serving.server import scoring_app
from boaw_mlops.tracking.loading import load_model


def serve(model_uri: str, port: int, host: str) -> None:
    check_port(port, host)
    uvicorn.run(scoring_app(load_model(model_uri)), host=host, port=port, access_log=False)
