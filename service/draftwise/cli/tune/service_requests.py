"""The requests of a tuning to the service: recommendations, launch commands and observations."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from draftwise.cli.dispatch import create_service, send_request
from draftwise.cli.request_bodies import Body
from draftwise.cli.tune.journal import BASELINE, RunSetting
from draftwise.core.errors import InvalidInputError
from draftwise.formats.commands.reader import CommandText
from draftwise.schema.answer import Candidate, Choice, NextRun, RecommendAnswer
from draftwise.schema.diagnosis import ObservationAnswer
from draftwise.schema.launch import Launch
from draftwise.schema.observations import ObservationRequest
from draftwise.schema.request import RecommendRequest

_WEIGHT_FIELDS = ("checkpoint", "model", "hf_config")


class _Drafter(NamedTuple):
    request: Body
    draft_lengths: list[int]


class ServiceRequests:
    def __init__(self, body: Body, url: str | None) -> None:
        self.body, self._service = body, create_service(url)
        self.measured_lengths: Body = {}
        """The baseline's mean token counts, which replace those of `body` in predictions."""
        self._launches: dict[RunSetting, Launch] = {}

    def get_recommendation(self, **overrides: object) -> RecommendAnswer:
        workload = self.body["workload"] | self.measured_lengths
        body = self.body | {"workload": workload} | overrides
        return send_request(self._recommend_and_cache_model, RecommendRequest, body)

    def rank_settings(self, is_allowed: Callable[[RunSetting], bool]) -> RecommendAnswer | None:
        """Return the recommendation among the settings that pass `is_allowed`, if any do.

        It is for the baseline's command: the current setting competes by its measurement alone.
        """
        drafters = []
        for (method, checkpoint), drafter in self._drafters.items():
            lengths = [
                length
                for length in drafter.draft_lengths
                if is_allowed(RunSetting(method=method, checkpoint=checkpoint, draft_length=length))
            ]
            drafters += [drafter.request | {"draft_lengths": lengths}] if lengths else []
        if not drafters:
            return None
        command = self.get_command(BASELINE)
        return self.get_recommendation(
            drafters=drafters, command=command.text, command_files=command.files or None
        )

    def get_initial_command(self) -> CommandText:
        """Return the user's command, or else the service's baseline command for the model."""
        if "command" in self.body:
            return CommandText(
                self.body["command"],
                self.body.get("command_files", {}),
                server_name=self.body.get("server"),
            )
        launch = _require_launch(self.get_recommendation(scope=None))
        return CommandText.from_argv(launch.baseline_command, launch.files)

    @cached_property
    def initial_answer(self) -> RecommendAnswer:
        """The answer for `body` without observations. Read it only once `body` is complete."""
        return self._get_stable_answer()

    @cached_property
    def is_current_priced(self) -> bool:
        """Whether the service predicts that the command starts, and can price it."""
        assessment = self.initial_answer.assessment
        return assessment is not None and assessment.status not in ("unknown", "cannot_start")

    @cached_property
    def current_setting(self) -> RunSetting:
        """What the command runs. It is `BASELINE` for a valid command without speculation."""
        if self.is_current_priced:
            choice = self.initial_answer.current
            return to_run_setting(choice, is_current=True) if choice else BASELINE
        if (drafter := self.get_initial_command().server.setup.drafter) is None:
            return RunSetting(is_current=True)
        return RunSetting(
            method=drafter.method or "unknown",
            checkpoint=drafter.checkpoint,
            draft_length=drafter.draft_length or 0,
            is_current=True,
        )

    def is_known(self, setting: RunSetting) -> bool:
        """Return whether `setting` is the baseline, the current one or an allowed candidate."""
        if setting.is_current or not setting.speculates:
            return setting in (BASELINE, self.current_setting)
        drafter = self._drafters.get(setting.drafter)
        return drafter is not None and setting.draft_length in drafter.draft_lengths

    def can_predict(self, setting: RunSetting) -> bool:
        return self.is_current_priced or not setting.is_current

    def get_prediction(self, setting: RunSetting) -> RecommendAnswer:
        """Return the answer for `setting` with the scope's observations, beside every drafter."""
        drafters = [drafter.request for drafter in self._drafters.values()]
        return self.get_recommendation(setting=self._serialize(setting), drafters=drafters or None)

    def get_launch(self, setting: RunSetting) -> Launch:
        """Return the launch of `setting`, which is both benchmarked and printed."""
        if setting not in self._launches:
            self._launches[setting] = self._request_launch(setting)
        return self._launches[setting]

    def get_command(self, setting: RunSetting) -> CommandText:
        launch = self.get_launch(setting)
        return CommandText(
            launch.edited or "",
            self.body.get("command_files", {}) | launch.files,
            server_name=self.body.get("server"),
        )

    def add_observation(self, setting: RunSetting, baseline: Body, run: Body) -> ObservationAnswer:
        """Store `run` of `setting` beside the `baseline` run. A repeat stores nothing new."""
        command = self.get_command(setting)
        body = {
            name: self.body[name] for name in self.body.keys() & ObservationRequest.model_fields
        }
        body |= {"command": command.text, "command_files": command.files or None}
        body |= {"baseline": baseline}
        if setting.speculates:
            body |= {"draft_length": setting.draft_length, "speculative": run}
            body |= {"workload": body["workload"] | self.measured_lengths}
            if drafter := self._drafters.get(setting.drafter):
                names = drafter.request.keys() & {"method", *_WEIGHT_FIELDS}
                body["drafter"] = {name: drafter.request[name] for name in names}
        return send_request(self._service.add_observation, ObservationRequest, body)

    def _request_launch(self, setting: RunSetting) -> Launch:
        if not self.can_predict(setting):
            unedited = {"edited": self.body["command"], "changes": (), "files": {}}
            return self.get_launch(BASELINE).model_copy(update=unedited)
        overrides: Body = {"setting": self._serialize(setting)}
        if setting.speculates and not setting.is_current:
            overrides["drafters"] = [self._drafters[setting.drafter].request]
        answer = self._get_stable_answer(**overrides)
        if (launch := _require_launch(answer)).edited is None:
            raise InvalidInputError(f"--command: {_join_warnings(answer)}")
        return launch

    def _get_stable_answer(self, **overrides: object) -> RecommendAnswer:
        """Return an answer that no run changes, so that a resumed tuning gets the same commands."""
        return self.get_recommendation(scope=None, workload=self.body["workload"], **overrides)

    def _serialize(self, setting: RunSetting) -> Body | str:
        """Return `setting` as the `setting` field of a request."""
        if setting == self.current_setting:
            return "current"
        return setting.model_dump(exclude={"is_current"}) if setting.speculates else "none"

    @cached_property
    def _drafters(self) -> dict[tuple[str, str | None], _Drafter]:
        """Every available drafter that the request allows, by method and checkpoint.

        By default these include the one that the command runs, published or not.
        """
        known = self._list_candidates(None)
        pairs = [({"method": c.method, "checkpoint": c.checkpoint}, c) for c in known]
        if "drafters" in self.body:
            pairs = [
                (request, self._list_candidates([request])[0])
                for listed in self.body["drafters"]
                for request in _expand_checkpoints(listed, known)
            ]
        return {
            (candidate.method, candidate.checkpoint): _Drafter(
                request, [point.draft_length for point in candidate.curve]
            )
            for request, candidate in pairs
            if candidate.available
        }

    def _list_candidates(self, drafters: list[Body] | None) -> list[Candidate]:
        """Return the candidates for `drafters`. `none` keeps the current setting out of them."""
        return self.get_recommendation(drafters=drafters, setting="none").candidates

    def _recommend_and_cache_model(self, request: RecommendRequest) -> RecommendAnswer:
        """Copy the resolved model into `body`, so that a config is fetched from the Hub once."""
        answer = self._service.recommend(request)
        self.body |= request.model_dump(mode="json", include={"model"}, exclude_unset=True)
        return answer


def to_run_setting(choice: NextRun | Choice, *, is_current: bool = False) -> RunSetting:
    return RunSetting(
        method=choice.method,
        checkpoint=choice.checkpoint,
        draft_length=choice.draft_length,
        is_current=is_current,
    )


def _expand_checkpoints(request: Body, known: list[Candidate]) -> list[Body]:
    """Return a request for every known checkpoint of a method, unless `request` names weights."""
    matches = [candidate for candidate in known if candidate.method == request["method"]]
    if request.keys() & set(_WEIGHT_FIELDS) or not matches:
        return [request]
    return [request | {"checkpoint": candidate.checkpoint} for candidate in matches]


def _require_launch(answer: RecommendAnswer) -> Launch:
    if answer.launch is None:
        raise InvalidInputError(f"There is no command for this set-up. {_join_warnings(answer)}")
    return answer.launch


def _join_warnings(answer: RecommendAnswer) -> str:
    return " ".join(warning.message for warning in answer.warnings)
