"""channels/NAME.yaml"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from casework.definitions.automation import Secret
from casework.definitions.base import Connection, Definition, fault


class _Channel(Definition):
    description: str = ""
    """Shown in lists."""
    agent: str
    """The agent that answers."""
    user: str
    """Everyone who writes to the channel asks as this user."""
    enabled: bool = True
    """Whether it answers."""
    secret: Secret
    """`${setup.NAME}`: what shows that a message is genuine."""


class WebhookChannel(_Channel):
    """Conversations over signed HTTP requests."""

    type: Literal["webhook"]
    reply_url: Connection
    """Where answers are sent, signed with the same secret."""


class TelegramChannel(_Channel):
    """Conversations through a Telegram bot."""

    type: Literal["telegram"]
    bot_token: Secret
    """`${setup.NAME}`."""
    chats: tuple[int, ...] = ()
    """The ids of the groups that it answers."""
    senders: tuple[int, ...] = ()
    """The ids of the people whom it answers."""
    api_url: Connection = "https://api.telegram.org"
    """The Bot API's address."""

    def admits(self, chat: int, sender: int | None) -> bool:
        """A listed sender alone is answered only in private, since everyone in a group would read the answer."""
        if chat in self.chats:
            return not self.senders or sender in self.senders
        return chat == sender and sender in self.senders

    @model_validator(mode="after")
    def _closed(self) -> Self:
        if self.enabled and not (self.chats or self.senders):
            raise fault("anyone can write to a bot. List the ids of the `chats` or `senders` that it answers.")
        return self


AnyChannel = WebhookChannel | TelegramChannel
Channel = Annotated[AnyChannel, Field(discriminator="type")]
