"""The parts of a message as plain text."""

from highwater.answers.messages import Message


def reactions(message: Message) -> list[str]:
    return [f":{r.emoji}: {', '.join(r.people)}".rstrip() for r in message.reactions]


def files(message: Message) -> list[str]:
    return [" | ".join(file.words()) or "hidden by Slack" for file in message.files]


def lost_blocks(message: Message) -> list[str]:
    return [f"[{kind}: not in the archive]" for kind in message.lost_blocks]
