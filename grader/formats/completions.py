"""Finds the code in a model's reply, in any of the shapes that servers and trainers give replies."""

import re
from typing import Any

from markdown_it import MarkdownIt

from triton_mutate.base import limits
from triton_mutate.grader.formats.candidate import defined_names

# The keys under which a reply lies, one level down. The first that an object has counts.
WRAPPERS = (
    "completion",
    "generated_text",
    "choices",
    "message",
    "body",
    "response",
    "result",
    "output",
    "candidates",
    "outputs",
    "messages",
    "conversations",
    "content",
    "parts",
    "text",
)
_MODEL_ROLES = ("assistant", "model", "gpt")
_TEXT_PARTS = ("text", "output_text")
_THINKING_PARTS = ("thinking", "redacted_thinking", "reasoning")

_MARKDOWN = MarkdownIt("zero").enable(["fence", "list", "blockquote"])
_IMPORTS_TRITON = re.compile(r"^(import|from) triton\b", re.MULTILINE)
_TAG = r"(?:<[^<>\s]{1,40}>|\[/?[A-Z]{1,10}\])"  # such as <answer>, <|im_end|>, </s> or [EOS]
_TAG_BEFORE_FENCE = re.compile(rf"{_TAG}[ \t]*(?=(?:```|~~~)[\w+-]*\r?$)", re.MULTILINE)
_WORDS_BEFORE_FENCE = re.compile(r"(?<=\D[:.!])[ \t]{0,4}(?=```(?:python|py|triton)\r?$)", re.MULTILINE)
_TAG_AFTER_FENCE = re.compile(rf"^([ \t]*(?:`{{3,20}}|~{{3,20}}))[ \t]*(?={_TAG})", re.MULTILINE)
_TAGS_AT_END = re.compile(rf"(?:{_TAG}\s{{0,4}}){{1,8}}\Z")
_PADDING = re.compile(r"(<[^<>\s]{1,40}>)\1+")


def find_code(completion: Any, launcher: str) -> bytes:
    """Of the fenced blocks after any `</think>`, the last that defines the launcher and imports Triton.

    Failing that, the last that defines the launcher; with none, all the text, or all in a tag like `<answer>`.
    Raises a ValueError if `completion` has a shape that is not known.
    """
    answer = text_of(completion).rpartition("</think>")[2].partition("<think>")[0]
    answer = _PADDING.sub(r"\1", answer)[-limits.REPLY_CHARACTERS :]
    answer = _TAGS_AT_END.sub("", answer)
    markdown = _TAG_AFTER_FENCE.sub(r"\1\n", _TAG_BEFORE_FENCE.sub("\n", answer))
    markdown = _WORDS_BEFORE_FENCE.sub("\n", markdown)
    blocks = [token.content for token in _MARKDOWN.parse(markdown) if token.type == "fence"]
    whole = [block for block in reversed(blocks) if launcher in defined_names(block)]
    unfenced = answer
    for tag in ("answer", "solution", "code"):
        unfenced = unfenced.rpartition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
    return max(whole, key=lambda block: bool(_IMPORTS_TRITON.search(block)), default=unfenced).encode(errors="replace")


def text_of(reply: Any) -> str:
    """What the model said last."""
    if isinstance(reply, str):
        return reply
    if isinstance(reply, dict):
        return _text_of_object(reply)
    if not isinstance(reply, list) or not reply or not all(isinstance(item, dict) for item in reply):
        raise ValueError("the reply must be a string, a list of messages or of content parts, or a server's response")
    if any(map(_role_of, reply)):
        turns = [message for message in reply if _role_of(message) in _MODEL_ROLES]
        if not turns:
            raise ValueError(f"no message of the reply has the role {' or '.join(_MODEL_ROLES)}")
        return _text_of_object(turns[-1])
    if all("type" in part or part.keys() <= {"text", "thought"} for part in reply):
        return "".join(map(_text_of_part, reply))
    if len(reply) > 1:
        raise ValueError(f"there are {len(reply)} replies in one; give each a row of its own")
    return _text_of_object(reply[0])


def _text_of_object(reply: dict[str, Any]) -> str:
    if error := reply.get("error"):
        raise ValueError(f"the request failed, so there is no reply: {str(error)[:200]}")
    if (role := _role_of(reply)) and role not in _MODEL_ROLES:
        raise ValueError(f"the reply has the role {role[:40]!r}, not {' or '.join(_MODEL_ROLES)}")
    for key in (*WRAPPERS, "value") if role else WRAPPERS:
        if reply.get(key) is not None:
            return text_of(reply[key])
    if role and "content" in reply and not reply.get("tool_calls"):
        return ""  # the model said nothing
    raise ValueError(f"there is no reply under the keys {', '.join(map(str, reply))[:200] or '(none)'}")


def _text_of_part(part: dict[str, Any]) -> str:
    kind = part.get("type", "text")
    if kind in _THINKING_PARTS or part.get("thought"):
        return ""
    if kind not in _TEXT_PARTS or not isinstance(part.get("text"), str):
        raise ValueError(f"a part of the reply has the type {str(kind)[:40]!r}, and no text")
    return part["text"]


def _role_of(message: dict[str, Any]) -> str:
    return str(message.get("role") or message.get("from") or "").lower()
