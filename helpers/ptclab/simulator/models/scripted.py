"""The scripted model: it picks the plan for a prompt, and follows it with the habits asked for."""

import re
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher

from .conversation import Conversation
from .model import Action
from .plans import Plan, Program, Say, Script, Search
from .reading import PlanFollower
from .structured import in_format

NO_PLAN = "I am the simulator's scripted model, and I have no plan for that prompt."
WAYS_ON = (
    "To ask anything you like, reach a real model: set PTCLAB_MODEL_URL and PTCLAB_MODEL, as "
    "lesson 11 shows, or set up Azure, as lesson 1 does. You can also send me a program in a "
    "fenced js block, or teach me with connect(plans=...)."
)
HABITS = ("commentary", "late_answer", "serial_awaits", "two_programs", "ignores_programs")
VARIED = HABITS[:4]
"""The habits of a model that works, but not in the way one first expects."""


class ScriptedModel:
    def __init__(self, plans: Sequence[Plan] = (), habits: Collection[str] = ()) -> None:
        if isinstance(habits, str):
            raise TypeError("faults and habits are lists of names.")
        if unknown := set(habits) - set(HABITS):
            raise ValueError(f"Unknown habits {sorted(unknown)}. Choose from: {', '.join(HABITS)}.")
        if not all(isinstance(plan, Plan) for plan in plans):
            raise TypeError("plans must be a list of ptclab.simulator.Plan.")
        self.plans, self.habits = plans, habits
        self.answers_late = "late_answer" in habits

    def turn(self, conversation: Conversation) -> list[Action]:
        actions = self._next(conversation)
        if isinstance(actions[0], Say) and conversation.wants_json:
            # With no commentary, which `output_text` would join to the JSON.
            return [in_format(actions[0], conversation.answer_format)]
        if "commentary" not in self.habits:
            return actions
        said = len(conversation.since_prompt("message"))
        if not isinstance(actions[0], Say):
            return actions if said else [Say("I will look that up.", "commentary"), *actions]
        if said == 1:
            return [Say("I have what I need.", "commentary")]
        return [Say("Here is what I found.", "commentary"), *actions]

    def _next(self, conversation: Conversation) -> list[Action]:
        prompt = conversation.prompt
        if code := _fenced_program(prompt):
            # The other habits would put a different program, or none, in place of the reader's.
            habits = {"serial_awaits"}.intersection(self.habits)
            follower = PlanFollower(conversation, habits, force_program=True)
            return follower.follow(_one_program(Program(code)), verbatim=True)
        usable = [plan for plan in self.plans if conversation.functions.keys() >= set(plan.needs)]
        for plan in usable:
            if (parameters := plan.match(prompt)) is None:
                continue
            if isinstance(plan.steps, Say):
                return [plan.steps]
            follower = PlanFollower(conversation, self.habits)
            if isinstance(plan.steps, str):
                program = Program(plan.steps, **parameters)
                return follower.follow(
                    _one_program(program, *sorted(program.tool_names)), verbatim=True
                )
            return follower.follow(plan.steps(**parameters))
        return [_no_plan(prompt, usable)]


def _no_plan(prompt: str, plans: Sequence[Plan]) -> Say:
    asked = prompt[:300].lower()

    def nearness(question: str) -> float:
        shared_words = _long_words(asked) & _long_words(question.lower())
        return len(shared_words) + 4 * SequenceMatcher(None, asked, question[:300].lower()).ratio()

    known = dict.fromkeys(plan.question for plan in plans if plan.question)
    nearest = sorted(known, key=nearness, reverse=True)[:3]
    listed = "".join(f"\n- {question}" for question in nearest)
    offer = f" The nearest questions that I know are:\n{listed}" if nearest else ""
    return Say(f"{NO_PLAN}{offer}\n\n{WAYS_ON}", no_plan=True)


def _long_words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]{4,}", text)}


def _one_program(program: Program, *search_for: str) -> Script:
    yield Search(*search_for)
    return str((yield program))


def _fenced_program(prompt: str) -> str | None:
    opening = re.search(r"(?<!`)(`{3,})(?:js|javascript)[ \t]*\r?\n", prompt, re.IGNORECASE)
    if not opening:
        return None
    rest = prompt[opening.end() :]
    closing = re.search(rf"(?m)^[ \t]*{opening[1]}|{opening[1]}\s*\Z", rest)
    return (rest[: closing.start()] if closing else rest).strip() or ";"
