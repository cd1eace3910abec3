"""Records transformers' answers for the tests of generation.

It needs torch and transformers, which the tests themselves do not.
"""

import json
import tempfile
from pathlib import Path

import language_models as models
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def load(name):
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


def rounded(tensor):
    return [round(value, 6) for value in tensor.tolist()]


def record_case(folder):
    model, ids = load(folder), list(models.PROMPT)
    first = model(torch.tensor([ids]))
    text = torch.tensor([models.tokenizer().encode(models.EMBEDDED).ids])
    logprobs = []
    for _ in range(8):
        best = model(torch.tensor([ids])).logits[0, -1].log_softmax(0).max(0)
        ids.append(best.indices.item())
        logprobs.append(best.values)
    return {
        "logits": rounded(first.logits[0, -1]),
        "state": rounded(model.model(text).last_hidden_state[0, -1]),
        "logprobs": rounded(torch.stack(logprobs)),
    }


def record_long_case(folder):
    logits = load(folder)(torch.tensor([models.LONG_PROMPT])).logits[0, -1]
    return rounded(logits.log_softmax(0).topk(1).values)


def record_chats():
    model = load(models.PUBLISHED)
    tokenizer = AutoTokenizer.from_pretrained(models.PUBLISHED)
    for chat in models.CHATS:
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        count = inputs["input_ids"].shape[1]
        most = models.REPLY_TOKENS
        reply = model.generate(**inputs, do_sample=False, max_new_tokens=most)[
            0, count:
        ]
        text = tokenizer.decode(reply, skip_special_tokens=True)
        yield {"text": text, "prompt_tokens": count, "completion_tokens": len(reply)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        answers = {
            name: record_case(models.save(Path(scratch, name), **changes))
            for name, changes in models.CASES.items()
        }
        for name, changes in models.LONG_CASES.items():
            answers[name] = record_long_case(
                models.save(Path(scratch, name), **changes)
            )
        answers["chats"] = list(record_chats())
    lines = (
        f"{json.dumps(key)}: {json.dumps(value)}" for key, value in answers.items()
    )
    models.RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
