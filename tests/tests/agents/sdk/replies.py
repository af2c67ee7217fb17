"""Builds a reply, and the events of its stream, from an SDK's own classes, which refuse a wrong or missing field."""

import dataclasses
import json

from anthropic import types as anthropic
from openai.types import chat, responses

THOUGHT = "Let me think."
OUTPUT_TOKENS = 2
# Text and arguments arrive in pieces of so many characters, which splits words, numbers and escapes.
PIECE = 5


@dataclasses.dataclass
class Reply:
    text: str
    # Each is a name and the arguments, which are an object or the text that the model wrote.
    calls: list
    cut_off: bool
    # Makes the ids unique.
    serial: int
    input_tokens: int
    # If this is given, the model has reasoned, and this seals its reasoning.
    signature: str | None
    # The types of the tools that the request declared by type.
    built_in: list

    def numbered_calls(self):
        for index, (name, arguments) in enumerate(self.calls):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            yield f"id_{self.serial}_{index}", name, text

    def stop(self, finished, called, cut_off):
        return cut_off if self.cut_off else called if self.calls else finished


def build(format_name, reply):
    body, events = {"Chat": completion, "Responses": response, "Anthropic": message}[format_name](reply)
    return {"body": as_json(body), "events": [as_json(event) for event in events]}


def as_json(model):
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


def pieces(text):
    return [text[start : start + PIECE] for start in range(0, len(text), PIECE)]


def completion(reply):
    common = {"id": "chat", "created": 0, "model": "scripted"}
    total = reply.input_tokens + OUTPUT_TOKENS
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total}
    finish_reason = reply.stop("stop", "tool_calls", "length")
    whole = {"role": "assistant", "content": reply.text, "tool_calls": []}
    deltas = [{"role": "assistant"}]
    if reply.signature:
        # This is vLLM's field, which the SDK's classes let through.
        whole["reasoning"] = THOUGHT
        deltas += [{"reasoning": piece} for piece in pieces(THOUGHT)]
    deltas += [{"content": piece} for piece in pieces(reply.text)]
    for index, (call_id, name, arguments) in enumerate(reply.numbered_calls()):
        call = {"id": call_id, "type": "function"}
        whole["tool_calls"].append({**call, "function": {"name": name, "arguments": arguments}})
        deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": name, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces(arguments)]

    def chunk(choices, **fields):
        return chat.ChatCompletionChunk(**common, object="chat.completion.chunk", choices=choices, **fields)

    events = [chunk([{"index": 0, "delta": delta}]) for delta in deltas]
    events += [chunk([{"index": 0, "delta": {}, "finish_reason": finish_reason}]), chunk([], usage=usage)]
    choice = {"index": 0, "message": whole, "finish_reason": finish_reason}
    return chat.ChatCompletion(**common, object="chat.completion", choices=[choice], usage=usage), events


def output_items(reply):
    if reply.signature:
        yield responses.ResponseReasoningItem(
            type="reasoning", id=f"rs_{reply.serial}", summary=[], encrypted_content=reply.signature, status=None
        )
    if reply.text:
        text = responses.ResponseOutputText(type="output_text", text=reply.text, annotations=[], logprobs=None)
        phase = "commentary" if reply.calls else "final_answer"
        yield responses.ResponseOutputMessage(
            type="message", id=f"msg_{reply.serial}", role="assistant", status="completed", content=[text], phase=phase
        )
    for call_id, name, arguments in reply.numbered_calls():
        call = {"id": f"fc_{call_id}", "call_id": call_id, "status": "completed"}
        if name not in reply.built_in:
            yield responses.ResponseFunctionToolCall(type="function_call", name=name, arguments=arguments, **call)
        elif name == "shell":
            action = {"timeout_ms": None, "max_output_length": None, **json.loads(arguments)}
            yield responses.ResponseFunctionShellToolCall(type="shell_call", action=action, created_by="model", **call)
        else:
            operation = json.loads(arguments)
            yield responses.ResponseApplyPatchToolCall(type="apply_patch_call", operation=operation, **call)


def response(reply):
    items = list(output_items(reply))
    usage = {
        "input_tokens": reply.input_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
    }
    common = {"id": "resp", "object": "response", "created_at": 0, "model": "scripted"}
    common |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    ending = {"status": "completed"}
    if reply.cut_off:
        ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    body = responses.Response(**common, **ending, output=items, usage=usage)
    events = []

    def send(kind, name, **fields):
        events.append(kind(type=f"response.{name}", sequence_number=len(events), **fields))

    send(responses.ResponseCreatedEvent, "created", response={**common, "status": "in_progress", "output": []})
    for index, item in enumerate(items):
        unfinished = {"reasoning": {"encrypted_content": "part"}, "message": {"content": []}}
        unfinished["function_call"] = {"arguments": ""}
        opening = item.model_copy(update=unfinished.get(item.type, {}))
        send(responses.ResponseOutputItemAddedEvent, "output_item.added", output_index=index, item=opening)
        place = {"item_id": item.id, "output_index": index}
        for piece in pieces(reply.text if item.type == "message" else ""):
            fields = {"content_index": 0, "logprobs": [], "delta": piece}
            send(responses.ResponseTextDeltaEvent, "output_text.delta", **place, **fields)
        for piece in pieces(getattr(item, "arguments", "")):
            kind = responses.ResponseFunctionCallArgumentsDeltaEvent
            send(kind, "function_call_arguments.delta", **place, delta=piece)
        send(responses.ResponseOutputItemDoneEvent, "output_item.done", output_index=index, item=item)
    closing = responses.ResponseIncompleteEvent if reply.cut_off else responses.ResponseCompletedEvent
    send(closing, ending["status"], response=body)
    return body, events


def content_blocks(reply):
    """Yields each block whole, as it opens in a stream, and the deltas that complete it."""
    if reply.signature:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(THOUGHT)]
        deltas.append({"type": "signature_delta", "signature": reply.signature})
        opening = {"type": "thinking", "thinking": "", "signature": ""}
        yield {**opening, "thinking": THOUGHT, "signature": reply.signature}, opening, deltas
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
    yield {"type": "text", "text": reply.text}, {"type": "text", "text": ""}, deltas
    for (call_id, name, text), (_, arguments) in zip(reply.numbered_calls(), reply.calls):
        opening = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *pieces(text)]]
        yield {**opening, "input": arguments if isinstance(arguments, dict) else {}}, opening, deltas


def message(reply):
    common = {"id": "msg", "type": "message", "role": "assistant", "model": "scripted"}
    usage = {"input_tokens": 4, "cache_read_input_tokens": reply.input_tokens - 4}
    stop_reason = reply.stop("end_turn", "tool_use", "max_tokens")
    start = anthropic.Message(**common, content=[], usage={**usage, "output_tokens": 1})
    events = [anthropic.RawMessageStartEvent(type="message_start", message=start)]
    content = []
    for index, (whole, opening, deltas) in enumerate(content_blocks(reply)):
        content.append(whole)
        events.append(
            anthropic.RawContentBlockStartEvent(type="content_block_start", index=index, content_block=opening)
        )
        for delta in deltas:
            events.append(anthropic.RawContentBlockDeltaEvent(type="content_block_delta", index=index, delta=delta))
        events.append(anthropic.RawContentBlockStopEvent(type="content_block_stop", index=index))
    output = {"output_tokens": OUTPUT_TOKENS}
    events.append(
        anthropic.RawMessageDeltaEvent(type="message_delta", delta={"stop_reason": stop_reason}, usage=output)
    )
    events.append(anthropic.RawMessageStopEvent(type="message_stop"))
    return anthropic.Message(**common, content=content, stop_reason=stop_reason, usage=usage | output), events
