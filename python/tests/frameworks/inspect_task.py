"""A task for `inspect eval`, with a scripted model. It finds the sandbox by its entry point alone."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageTool, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import sandbox

SAMPLES = 20


def reply(messages, *_):
    """Double the sample's number with one command, and then stop."""
    if isinstance(messages[-1], ChatMessageTool):
        output = ModelOutput.from_content("scripted", "Done.")
    else:
        command = "echo $(( $(cat number.txt) * 2 )) >> answer.txt"
        output = ModelOutput.for_tool_call("scripted", "bash", {"command": command})
    # Without this, Inspect downloads a tokenizer in order to count.
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output


@scorer(metrics=[accuracy()])
def answer_file():
    async def score(state, target):
        # If samples shared a folder, the file would have several lines.
        answer = await sandbox().read_file("answer.txt")
        return Score(value=CORRECT if answer == f"{target.text}\n" else INCORRECT, answer=answer)

    return score


@task
def doubling():
    samples = [
        Sample(input="Double the number.", target=str(number * 2), files={"number.txt": f"{number}\n"})
        for number in range(SAMPLES)
    ]
    return Task(
        dataset=samples,
        solver=[use_tools(bash(timeout=120)), generate()],
        scorer=answer_file(),
        model=get_model("mockllm/model", custom_outputs=reply),
    )
