"""Calls the demo's tools: with progress, with a question, and one that crashes."""

import toolpool


def ask_user(question: toolpool.Question) -> object:
    return {"action": "accept", "content": {"name": input(f"{question.params['message']!r} ")}}


with toolpool.connect() as pool, pool.run() as run:
    print(run.call("demo", "slow", {"seconds": 1}, on_progress=print, on_log=print).text)
    print(run.call("demo", "ask", on_question=ask_user).text)
    try:
        run.call("demo", "crash")
    except toolpool.MayHaveRunError as error:
        print(error.reason, error)
