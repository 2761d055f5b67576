# VOX-DUB (Toloka, 2025). Its table of annotations is both --votes and --pairs. See docs/benchmarks.md.
tables:
  pairs:
    columns:
      pair_id: &id "{utterance_id}-{language}-{provider_A}-{provider_B}"
      group_id: utterance_id
      target_language: language
      system_a: provider_A
      system_b: provider_B
      reference: "audio/{utterance_id}.wav"
      candidate_a: "audio/{utterance_id}-{language}-{provider_A}.wav"
      candidate_b: "audio/{utterance_id}-{language}-{provider_B}.wav"
  votes:
    columns: {pair_id: *id, rater: user}
    dimensions:
      speaker: voice_similarity
      emotion: emotion_similarity
      timing: naturalness
      pronunciation: pronunciation
      artifacts: sound_quality
    verdicts: {Tie: SAME}
