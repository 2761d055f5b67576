# SpeechJudge-Data. One of its tables is both --votes and --pairs. See docs/benchmarks.md.
tables:
  pairs:
    columns:
      pair_id: index
      candidate_a: "audio/{index}-a.wav"
      candidate_b: "audio/{index}-b.wav"
  votes:
    columns: {pair_id: index}
    dimensions: {overall: naturalness_annotation}
    verdicts:
      A: [A+1, A+2]
      B: [B+1, B+2]
      none: [Tie, Tie (both very good), Tie (both not good), Tie (missing reason)]
