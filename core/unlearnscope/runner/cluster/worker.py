"""The Ray actor that computes stages. It keeps its GPU and its loaded model from one stage to the next."""

from unlearnscope.errors import UserError
from unlearnscope.records import StageResult
from unlearnscope.runner.cluster.parcel import Parcel
from unlearnscope.runner.cluster.setting import Setting


class StageWorker:
    """The user's errors are returned: Ray would put a traceback into the message of one that is raised."""

    _share = 0.0

    def settle(self, setting: Setting) -> UserError | None:
        try:
            self._bench = setting.bench()
        except UserError as error:
            return error
        return None

    def compute(self, parcel: Parcel) -> StageResult | UserError:
        try:
            return parcel.open(self._bench)(self._advance)
        except UserError as error:
            return UserError(str(error))
        finally:
            self._share = 0.0

    def share(self) -> float:
        """Of the stage in hand. It is answered on a second thread."""
        return self._share

    def _advance(self, share: float) -> None:
        self._share = float(share)
