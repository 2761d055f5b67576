# What raters read, unless a rubric file gives other words under `raters`.
words:
  start: Start
  instructions: Instructions
  language: Language
  progress: "{done} of {total} done"
  reference: Reference
  target_reference: The same speaker
  recording: Recording
  listen_first: Play every recording to its end, then answer.
  agent_left: The agent is in your left ear.
  agent_right: The agent is in your right ear.
  tie: Tie
  not_applicable: Does not apply
  explanation: Explanation
  both_good: Both good
  both_poor: Both poor
  comment: Comment (optional)
  back: Back
  next: Save and go on
  unanswered: Answer every question first.
  not_saved: Your answer was not saved. Check your connection, and try again.
  not_loaded: This did not load. Check your connection, and reload the page.
  finished: That was the last one. Your answers are saved. Thank you.
  keys: "Keys: Q, W, E and R play the recordings in order. A number answers the marked question. Enter goes on, and Backspace goes back."
instructions:
  pairs: >-
    Wear headphones in a quiet room. You will hear two recordings, A and B, and sometimes a reference that both
    should be faithful to. First choose the better one overall, even if they are close. Then answer each question
    on its own, and choose Tie where you hear no difference that matters.
  scores: >-
    Wear headphones in a quiet room. Listen to the whole recording, then give a score on each scale. In a call,
    score only how the agent sounds, and not the caller or whether the agent is right.
  rationales: >-
    Wear headphones in a quiet room. Listen to the recordings, then read two explanations of which is better. They
    pick the same one. Rate the explanations against what you hear, whichever recording you would pick yourself.
overall:
  title: Overall
  question: Which recording is better overall?
# The five criteria of SpeechCritic's appendix E (Huo et al.), in our words.
criteria:
  - name: overall
    title: Overall
    question: Which explanation would help you more to understand how the recordings differ?
  - name: communication
    title: Communication
    question: Which is clearer and easier to follow?
  - name: grounding
    title: Grounding
    question: Which points more exactly to words or moments where you can really hear what it claims?
  - name: consistency
    title: Consistency
    question: In which do the reasons better support its own verdicts, with no contradiction?
  - name: hygiene
    title: Dimension hygiene
    question: Which keeps each remark under the heading that it belongs to?
