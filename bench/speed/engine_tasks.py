"""The prompts on which speculation is timed."""

CODE = '''def load_scores(path):
    """Read one name and one score from each line of a file."""
    table = {}
    with open(path, encoding="utf-8") as source:
        for line in source:
            if not line.strip() or line.startswith("#"):
                continue
            name, score = line.rsplit(",", 1)
            table.setdefault(name.strip(), []).append(float(score))
    if not table:
        raise ValueError(f"{path} holds no scores")
    return {name: sum(scores) / len(scores) for name, scores in table.items()}
'''

LETTER = (
    "Dear Anna, the ferry to the island leaves at seven on Monday, and the harbour office opens "
    "half an hour before that. Please bring the blue folder with the survey maps, two spare "
    "batteries for the radio, and a warm coat, because the cabin has no heating. If the wind is "
    "too strong on Monday, the captain will call us the evening before, and we will take the train "
    "to the northern bridge instead. I have booked three rooms at the inn beside the lighthouse, "
    "and the owner has promised us an early breakfast. See you on Monday."
)


def begun(original: str, instruction: str, old: str, new: str) -> str:
    """A small model does not follow such an instruction, but it does carry on an edit. So the
    prompt holds the edited text as far as the first change."""
    return f"{original}\n\n{instruction}\n\n{original[: original.index(old)]}{new}"


COPY_AND_EDIT = {
    "code": begun(
        CODE, "# The same function, with `table` renamed to `results`:", "table", "results"
    ),
    "letter": begun(LETTER, "The same letter, with Monday changed to Friday:", "Monday", "Friday"),
}

PROSE = {
    "story": "Write a story about a lighthouse keeper.",
    "explanation": "Explain why the sky is blue.",
}
