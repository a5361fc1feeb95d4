"""A short lesson for each topic, as Markdown. A line of `---` starts a new page."""

from importlib import resources


def lesson_pages(topic: str) -> list[str]:
    """None for a topic of another version's course."""
    files = {file.name: file for file in resources.files(__package__).iterdir()}
    return files[f"{topic}.md"].read_text(encoding="utf-8").split("\n---\n") if f"{topic}.md" in files else []
