"""Produce one response's output: resume the paused programs, then let the model take its turn."""

from dataclasses import dataclass

from ...common import Item
from ..errors import ServiceError, unsupported
from ..models.conversation import Conversation, caller_id
from ..models.model import Action, FunctionCall, Model, Reasoning, Reply, explain
from ..models.plans import Program, Say, Search
from ..models.real.request import fields_to_send_back
from ..sandbox.runtime import RUNTIME, Delivery
from . import items

MAX_STEPS = 50
# The service has no console, but a model that was not trained for it prints with one whatever it
# is told. There is no line break here, so that an error's line number is still the program's.
CONSOLE = "globalThis.console = { log: text, info: text, warn: text, error: text }; "


@dataclass
class Responder:
    model: Model
    conversation: Conversation
    response_id: str
    encrypt_reasoning: bool
    reply: Reply | None = None
    """The turn that a real model took for this response, if it took one."""
    said: Say | None = None
    """The scripted model's last message, if it ended its turn with one."""

    def output(self) -> list[Item]:
        history = self.conversation.history
        start = len(history)
        for _ in range(MAX_STEPS):
            advanced = self._advance_programs()
            paused = any(item["type"] == "function_call" for item in advanced)
            if paused or (advanced and self.model.answers_late):
                break
            turn = self.model.turn(self.conversation)
            if isinstance(turn, Reply):
                # One turn for each response, even if its program fails at once: a turn may be
                # billed, so the client must see each one and decide whether to go on.
                self._add_reply(turn)
                self._advance_programs()
                break
            for action in turn:
                history += self._items(action)
            if isinstance(turn[-1], Say | FunctionCall):
                self.said = turn[-1] if isinstance(turn[-1], Say) else None
                break
        else:
            raise unsupported(f"plans that take over {MAX_STEPS} steps without calling a tool")
        return history[start:]

    def _add_reply(self, reply: Reply) -> None:
        self.reply = reply
        for action, upstream_item in reply.actions:
            made = self._items(action, real=True)
            # A program comes after a reasoning item of ours, and a search comes before its output.
            written = made[-1] if isinstance(action, Program) else made[0]
            written |= fields_to_send_back(written, upstream_item)
            self.conversation.history += made

    def _advance_programs(self) -> list[Item]:
        """Run each unfinished program until it pauses or ends, and return the items that adds."""
        finished = {output["call_id"] for output in self.conversation.of("program_output")}
        added: list[Item] = []
        for program in self.conversation.since_prompt("program"):
            if program["call_id"] not in finished:
                added += self._advance(program)
        self.conversation.history += added
        return added

    def _advance(self, program: Item) -> list[Item]:
        conversation, program_id = self.conversation, program["call_id"]
        replayed = {
            c["call_id"]: c for c in conversation.of("function_call") if caller_id(c) == program_id
        }
        mismatch = ServiceError(
            f"The replayed calls are not the ones that program {program_id} made. Send back "
            "every item unchanged, with the same tools.",
            "input",
        )
        ids = [items.nth_call_id(program_id, position) for position in range(len(replayed))]
        if set(ids) != replayed.keys():
            raise mismatch
        made = [(replayed[call_id]["name"], replayed[call_id]["arguments"]) for call_id in ids]
        with_schema = {
            n for n, t in conversation.functions.items() if t.get("output_schema") is not None
        }
        outputs = [
            Delivery(conversation.outputs[call_id], replayed[call_id]["name"] in with_schema)
            for call_id in ids
        ]
        start = items.start_of(program_id)  # only a real model's program has one
        code = CONSOLE + program["code"] if start else program["code"]
        progress = RUNTIME.advance(
            code,
            conversation.callable_by("programmatic"),
            outputs,
            start=start,
        )

        if progress.status == "incomplete":
            reason = explain(progress.result, conversation, "programmatic")
            return [items.program_output(program_id, "incomplete", reason)]
        if list(progress.calls[: progress.delivered]) != made:
            raise mismatch
        if progress.status == "completed":
            return [items.program_output(program_id, "completed", progress.result)]
        return [
            items.function_call(
                items.nth_call_id(program_id, position),
                conversation.functions[name],
                arguments,
                program_id,
            )
            for position, (name, arguments) in enumerate(progress.calls[len(made) :], len(made))
        ]

    def _items(self, action: Action, real: bool = False) -> list[Item]:
        functions = self.conversation.functions
        seed = f"{self.response_id}/{len(self.conversation.history)}"
        match action:
            case Say(text, phase, refusal):
                return [items.message(seed, text, phase, refusal)]
            case Search(names=names):
                return items.tool_search(seed, *self.conversation.search(names))
            case Reasoning(fields):
                return [items.reasoning(seed, fields)]
            case Program(code=code):
                return items.program(seed, code, self.encrypt_reasoning, starts_now=real)
            case FunctionCall(name, arguments):
                definition = functions.get(name, {"name": name})  # a model may invent a name
                return [items.function_call(items.identifier("call", seed), definition, arguments)]
