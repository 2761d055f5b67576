# The five dimensions of SpeechCritic (Huo et al.), in the order D1 to D5.
dimensions:
  - name: speaker
    title: Speaker
    question: >-
      Which voice could more easily be taken for the reference speaker's? Go by timbre, age and vocal
      weight, not by mood or language.
  - name: emotion
    title: Emotion
    question: >-
      Which one carries the feeling and the energy of the reference more faithfully? More expressive is not
      better unless the reference is too.
  - name: timing
    title: Timing
    question: >-
      Which one has the better pace, rhythm and pauses? Follow the reference if there is one; otherwise
      prefer the more fluent.
  - name: pronunciation
    title: Pronunciation
    question: >-
      Which one says its words more correctly, with the accent of a native speaker of its language?
  - name: artifacts
    title: Artifacts
    question: >-
      Which recording is freer of noise, clicks, distortion, dropouts and metallic or muffled sound?
