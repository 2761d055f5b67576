"""Distillation without Ray: the losses against plain ones, the teachers, and whole trainings."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from transformers import Qwen3OmniMoeThinkerForConditionalGeneration
from transformers.models.qwen3_omni_moe.modeling_qwen3_omni_moe import _get_feat_extract_output_lengths

import sc_ray
from benchmarks.stock import Processor, jensen_shannon, reply_logits
from sc_ray.judges.saved import read_trained
from sc_ray.model import head
from sc_ray.model.adapter import Adapter
from sc_ray.model.base import Weights
from sc_ray.model.ears import Ears
from sc_ray.model.forward import Trunk
from sc_ray.model.prompts import Prompter
from sc_ray.model.vocabulary import MISSING, aligned, load_tokenizer
from sc_ray.recipe import training
from sc_ray.rubric.prompt import brief_text
from sc_ray.runtime.errors import UserError
from sc_ray.training.divergence import Head, divergences
from tests.helpers import QUICK
from tests.jobs import (
    CPU,
    EXAMPLES,
    Killed,
    adapter_in,
    job_in,
    metrics_in,
    opd_job,
    teachers_of,
    train,
)
from tests.stock import SYSTEM, Stock, assert_same_gradients, pair_of, trainable, tuned

pytestmark = pytest.mark.usefixtures("one_worker")


@pytest.fixture(scope="module")
def tutor(tiny):
    """The weights of a teacher that differs from the base."""
    return Weights(tiny).then(Adapter.of(tuned(tiny, 5)[1], tiny).files())


def distillation(job, weights=None):
    from sc_ray.training.learner import Learner
    from sc_ray.training.opd import Distillation

    learner = Learner(weights or job.weights, job.settings, 0, CPU)
    prompter = Prompter(learner.thinker, Ears(learner.thinker), SYSTEM)
    return (
        Distillation(learner, prompter, job.instructions, job.settings, teachers_of(job), None),
        learner,
        prompter,
    )


def plain_loss(ours, theirs, shares, blended):
    """At each token, from probabilities. `shares` has a row for each teacher."""
    if blended:
        return jensen_shannon(
            ours, sum(q * share[..., None] for q, share in zip(theirs, shares, strict=True))
        )
    return sum(jensen_shannon(ours, q) * share for q, share in zip(theirs, shares, strict=True))


@pytest.mark.parametrize("blended", [True, False])
@pytest.mark.parametrize("scale", [0.3, 30])
def test_the_chunked_divergence_is_the_plain_one_and_keeps_no_logits(blended, scale, monkeypatch):
    torch.manual_seed(0)
    rows, size = 23, 200
    monkeypatch.setattr(head, "_LOGITS_AT_ONCE", 5 * size)
    states, weight = torch.randn(rows, 8, requires_grad=True), scale * torch.randn(size, 8)
    lacking = torch.zeros(size).index_fill(0, torch.tensor([3, 7]), -torch.inf)
    teachers = [(torch.randn(rows, n), Head(scale * torch.randn(size, n), lacking)) for n in (8, 12)]
    shares, weights, kept = (
        torch.tensor([[0.5, 0.5], [1, 0], [0, 1]])[torch.arange(rows) % 3],
        torch.rand(rows),
        [],
    )
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
        values = divergences(states, weight, teachers, shares, blended)
    assert sum(map(torch.numel, kept)) == states.numel()
    theirs = [(each @ h.weight_VW.T + lacking).double().softmax(-1) for each, h in teachers]
    expected = plain_loss((states @ weight.T).double().softmax(-1), theirs, shares.T, blended).float()
    torch.testing.assert_close(values, expected, atol=1e-5, rtol=1e-4)
    gradients = [torch.autograd.grad(each @ weights, states)[0] for each in (values, expected)]
    torch.testing.assert_close(*gradients, atol=1e-5 * scale, rtol=1e-3)


@pytest.mark.parametrize("combine", ["mean_blend", "sum_jsd"])
def test_two_privileged_teachers_give_the_stock_models_loss_and_gradients(
    tiny, qwen3, tutor, tmp_path, combine
):
    job = opd_job(tmp_path, tiny, tutor, Weights(qwen3), combine=combine, train_encoder=True)
    job.lessons[1] = replace(job.lessons[1], pair=pair_of(1, 0.37, 2.013, 1.1))
    # The first teacher was trained without transcripts, so its prompt has none.
    wordless = job.instructions.model_copy(update={"reads_transcripts": False})
    job.teachers[0] = replace(job.teachers[0], instructions=wordless)
    objective, lessons = distillation(job)[0], job.lessons[:2]
    thinker, adapter = tuned(tiny, train_encoder=True)
    prompter = Prompter(thinker, Ears(thinker), SYSTEM)
    replies = [prompter.reply("[[A]]"), prompter.reply("B is much better than A, by 2.")]
    branches = objective.taught(lessons, [prompter.prompt(lesson.pair) for lesson in lessons], replies)
    assert [tuple(states.shape) for states in branches[0].states] == [(len(replies[0]), n) for n in (576, 48)]
    loss = objective.loss(Trunk.grow(thinker, branches[0].prompt.system), branches)
    loss.backward()

    student, first, expected = Stock(tiny, adapter), Stock(tiny, tuned(tiny, 5)[1]), 0
    second = Qwen3OmniMoeThinkerForConditionalGeneration.from_pretrained(qwen3)
    processor, rows = (
        Processor(qwen3, SYSTEM, _get_feat_extract_output_lengths),
        torch.tensor(aligned(tiny, qwen3)),
    )
    for lesson, reply in zip(lessons, replies, strict=True):
        brief, words = brief_text(lesson.label), student.tokenizer.convert_ids_to_tokens(reply)
        with torch.no_grad():
            ours = reply_logits(first.model, first.inputs(wordless.shown(lesson.pair), brief=brief), reply)
            ids = processor.tokenizer.convert_tokens_to_ids(words)
            theirs = reply_logits(second, processor(lesson.pair, brief=brief), ids)[:, rows]
        targets = [ours.softmax(-1), theirs.masked_fill(rows == MISSING, -torch.inf).softmax(-1)]
        chances = reply_logits(student.model, student.inputs(lesson.pair), reply).softmax(-1)
        expected += plain_loss(chances, targets, torch.tensor([0.5, 0.5]), combine == "mean_blend").mean()
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    assert_same_gradients(*({k: w.grad for k, w in trainable(m).items()} for m in (adapter, student.model)))


def test_a_vanilla_teacher_reads_no_brief(tiny, tmp_path):
    def loss(privileged):
        job = opd_job(tmp_path, tiny, Weights(tiny), privileged=privileged)
        return distillation(job)[0].step(1, job.lessons[:2], 0)["loss"]

    assert abs(loss(False)) < 1e-6 and loss(True) > 1e-3


@pytest.mark.parametrize(
    ("reply", "answers", "shares"),
    [
        ("Final answer: [[A]]", "BB", [0.5, 0.5]),
        ("**Final Answer:** [[A]]", "AB", [0, 1]),
        ("Dimension winner: [[A]]\nFinal answer: [[B]]", "BA", [1, 0]),
        ("Final answer: [[B]]", "AA", [1, 0]),
        ("I like [[B]]", "AB", [1, 0]),
    ],
)
def test_gating_keeps_the_teachers_that_would_give_the_labels_answer(tiny, tmp_path, reply, answers, shares):
    class Answering:
        """Its likeliest token is one letter where the student's last one stands, and the other elsewhere."""

        def __init__(self, letter):
            self.letter = "AB".index(letter)

        def head(self):
            weight = torch.zeros(thinker.model.vocab_size, 2)
            weight[letters, [0, 1]] = 1
            return Head(weight, torch.zeros(len(weight)))

        def states(self, attempts):
            last = max(at for at, token in enumerate(tokens) if token in letters)
            return [torch.eye(2)[[self.letter ^ (at != last) for at in range(len(tokens))]]]

    from sc_ray.training.opd import Distillation

    job = opd_job(tmp_path, tiny, combine="correct_gated")
    _, learner, prompter = distillation(job)
    thinker, tokens = learner.thinker, prompter.reply(reply)
    letters = thinker.encode("A") + thinker.encode("B")
    gated = Distillation(learner, prompter, job.instructions, job.settings, [*map(Answering, answers)], None)
    assert gated.taught(job.lessons[:1], [None], [tokens])[0].shares == shares  # The label says B.


def test_vocabularies_align_by_spelling_and_a_reply_ends_at_a_token_that_the_teacher_lacks(
    tiny, qwen3, tmp_path
):
    ours, theirs, rows = load_tokenizer(tiny), load_tokenizer(qwen3), aligned(tiny, qwen3)
    a, audio = ours.token_to_id("A"), ours.token_to_id("<|AUDIO|>")
    assert (theirs.id_to_token(rows[a]), rows[a] != a, rows[audio]) == ("A", True, MISSING)
    job = opd_job(tmp_path, tiny, Weights(qwen3))
    objective, _, prompter = distillation(job)
    [branch] = objective.taught(job.lessons[:1], [prompter.prompt(EXAMPLES[0].pair)], [[a, audio, a]])
    assert (branch.replies, len(branch.states[0])) == ([[a, audio]], 2)


def test_the_student_nears_an_sft_teacher_on_pairs_that_it_did_not_train_on(tiny, tmp_path):
    train(job_in(tmp_path / "sft", tiny, epochs=4))
    teacher = read_trained(tmp_path / "sft" / "judge")[1]
    job = opd_job(tmp_path / "opd", tiny, teacher, privileged=False, epochs=6)
    train(job)
    unseen = [replace(job.lessons[0], pair=pair_of(n, 0.6, 0.5)) for n in range(10, 16)]
    before, after = (
        distillation(job, weights)[0].step(1, unseen, 0)["loss"]
        for weights in (job.weights, read_trained(tmp_path / "opd" / "judge")[1])
    )
    assert after < 0.4 * before


def test_a_killed_distillation_resumes_exactly(tiny, tutor, tmp_path):
    noisy = {"lora_dropout": 0.3, "precision": "bfloat16", "swap_sides": True}
    train(opd_job(tmp_path / "whole", tiny, tutor, **noisy))
    with pytest.raises(Killed):
        train(opd_job(tmp_path / "broken", tiny, tutor, **noisy), kill_after=3)
    assert train(opd_job(tmp_path / "broken", tiny, tutor, **noisy))[0].done == 2
    torch.testing.assert_close(
        adapter_in(tmp_path / "broken"), adapter_in(tmp_path / "whole"), atol=0, rtol=0
    )
    assert metrics_in(tmp_path / "broken") == metrics_in(tmp_path / "whole")


def test_a_student_with_nothing_in_common_with_its_teacher_stops(tiny, tmp_path):
    job = opd_job(tmp_path, tiny, Weights(tiny), privileged=False)
    objective, learner, _ = distillation(job)
    learner.thinker.model.lm_head.weight.data = -100 * learner.thinker.model.lm_head.weight.data
    with pytest.raises(UserError, match=r"At step 3 .* no likely token in common"):
        objective.step(3, job.lessons[:1], 0)


def test_a_label_too_long_for_the_teacher_is_left_out(tiny, tmp_path):
    job = opd_job(tmp_path, tiny, Weights(tiny), max_steps=1)
    job.lessons[2] = replace(job.lessons[2], replies={"1" * 9000: 1})
    started, _ = train(job)
    assert list(started.skipped) == ["p2"] and started.skipped["p2"].startswith("For the teacher it:")


@pytest.fixture
def run(tiny, study, tmp_path, monkeypatch):
    """A run whose trainings skip Ray. It returns the report and their jobs."""

    def run(*sets):
        def without_ray(job, generation, placement):
            jobs[job.name] = job
            return train(replace(job, dev_pairs=job.dev_pairs[:2]))[0].skipped

        jobs, short = {}, "max_steps: 1, batch_size: 2, evaluations: 1, lora_rank: 2"
        monkeypatch.setattr(training, "train_judge", without_ray)
        bare = "rationales: false, reference_summary: false, transcripts: false"
        usual = [QUICK, f"model.base={tiny}", f"sft={{{short}, {bare}}}", f"opd={{{short}, reply_tokens: 4}}"]
        sets = [*usual, "stages=[measure, calibrate, label, sft, opd]", *sets]
        return sc_ray.run(
            None, study / "pairs.csv", study / "votes.csv", tmp_path / "run", overrides=sets
        ), jobs

    return run


def test_a_run_chains_its_stages_and_repeats_only_what_changed(run, tmp_path):
    report, jobs = run("sft.seed=[42, 7]", "opd.seed=[42, 7]")
    assert list(jobs) == list(report.judges)[1:] == ["sft", "sft-7", "opd", "opd-7"]
    assert [row["stage"] for row in report.training] == ["sft", "opd"]
    assert "OPD: training loss" in (tmp_path / "run" / "report.html").read_text()
    for name in ("", "-7"):
        earlier, job = read_trained(tmp_path / "run" / f"sft{name}" / "judge")[1], jobs[f"opd{name}"]
        assert job.weights == job.teachers[0].weights == earlier
        assert read_trained(tmp_path / "run" / f"opd{name}" / "judge")[1].without_last() == earlier
    assert not job.instructions.reads_transcripts
    assert len(job.lessons[0].label) > len(jobs["sft"].lessons[0].label)  # The brief keeps its rationales.
    with pytest.raises(UserError, match="name its stage"):
        run(f"opd.teachers=[model: {tmp_path / 'run' / 'sft' / 'judge'}]")
    assert not run("opd.teachers=[{replicas: 2}]")[1]
    jobs = run("opd.start=base", "opd.teachers=[{privileged: false}]")[1]
    assert (list(jobs), jobs["opd"].weights.adapters) == (["opd"], ())
    assert list(run("opd.start=base", "sft.learning_rate=1e-4")[1]) == ["sft", "opd"]


def test_rl_goes_between_two_trainings_with_a_subset_of_the_labels(run, tmp_path):
    rl = "rl={prompts: 3, batch_size: 2, max_steps: 1, evaluations: 1, lora_rank: 2, completions: 2}"
    sft = [
        f"sft.{each}"
        for each in ("max_steps=50", "learning_rate=0.003", "lora_rank=16", "lora_alpha=64", "batch_size=1")
    ]
    report, jobs = run("stages=[measure, calibrate, label, sft, rl, opd]", rl, "rl.reply_tokens=90", *sft)
    assert list(jobs) == list(report.judges)[1:] == ["sft", "rl", "opd"]
    assert [len(job.weights.adapters) for job in jobs.values()] == [0, 1, 2]
    assert (len(jobs["rl"].lessons), jobs["rl"].instructions) == (3, jobs["sft"].instructions)
    assert "RL: mean reward" in (tmp_path / "run" / "report.html").read_text()


def test_a_teacher_that_cannot_teach_is_refused_before_any_work(run, tiny, qwen3, calibrated, tmp_path):
    from tests.stock import two_stage_judge

    other = shutil.copytree(qwen3, tmp_path / "other")
    vocabulary = json.loads((other / "vocab.json").read_text())
    (other / "vocab.json").write_text(json.dumps(vocabulary | {"zzzzq": len(vocabulary) + 9}))
    two_stage_judge(tiny, tmp_path / "timing")
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    for teacher, message in {
        other: "1 tokens, such as 'zzzzq', are in only one",
        tmp_path / "timing": "judges timing, overall, and this run",
        calibrated: "has no weights",
        tmp_path: "not a Qwen2.5-Omni or Qwen3-Omni checkpoint",
    }.items():
        with pytest.raises(UserError, match=message):
            run(f"opd.teachers=[{{model: {teacher}}}]")
    with pytest.raises(UserError, match=r"not a Qwen2\.5-Omni checkpoint"):
        run(f"model.base={qwen3}")
    assert not (tmp_path / "run").exists()
