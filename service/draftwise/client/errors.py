"""The errors that the client raises."""

from draftwise.schema.problem import Problem


class ClientError(Exception):
    """Base class of all client errors. Raised directly for an invalid URL, API key or response."""


class UnreachableError(ClientError):
    """No response arrived: the connection failed or timed out."""


class ProblemError(ClientError):
    """The service returned an error response.

    It has the problem's `status`, `type`, `title`, `detail`, `errors`, `cause` and `remedy`.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.status, self.type, self.title = problem.status, problem.type, problem.title
        self.detail, self.errors = problem.detail, problem.errors
        self.cause, self.remedy = problem.cause, problem.remedy

    def __str__(self) -> str:
        return self.detail
