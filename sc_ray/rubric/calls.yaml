# Eight scales for voice agents. The names follow Sayyad et al. (arXiv 2607.07985); the wording is ours.
scale: [1, 5]
dimensions:
  - name: entity_pronunciation
    title: Names and numbers
    question: >-
      Does the agent say names, places, products, dates, amounts and codes as a person who knows them would?
    lowest: a caller would note one down wrongly
    highest: each is right, and grouped so that it is easy to note down
    not_applicable: the agent says none
  - name: speech_clarity
    title: Clear speech
    question: How easily can each of the agent's words be made out? Go by articulation, not by the line.
    lowest: many words are slurred, garbled or lost
    highest: every word is caught at once
  - name: prosody_naturalness
    title: Natural delivery
    question: Do the agent's melody, stress and pauses suit what it is saying?
    lowest: flat, sing-song or stressed in the wrong places throughout
    highest: it could be a person who means it
  - name: overall_fidelity
    title: Overall sound
    question: >-
      All things considered, how close does the agent come to one steady human voice that says its
      sentences whole?
    lowest: it breaks up, changes voice or is plainly faulty
    highest: nothing gives it away or distracts
  - name: interruption_audio_quality
    title: Being interrupted
    question: When the caller speaks over the agent, how cleanly does it yield, and then take up again?
    lowest: it talks on, stutters, or comes back with a glitch
    highest: it stops promptly and comes back smoothly
    not_applicable: the caller never speaks over the agent
  - name: speaking_rate_adaptation
    title: Pace
    question: >-
      Does the agent's pace suit the moment? It should slow down for details, and for a caller who is
      struggling or asks for that.
    lowest: too fast or too slow to follow, whatever the caller does
    highest: always comfortable, and it changes when it should
  - name: accent_dialect_handling
    title: Accents
    question: Does the agent follow the caller's accent or dialect, while its own stays steady?
    lowest: it keeps mishearing the caller, mimics them, or drifts between accents
    highest: the caller's way of speaking causes no trouble
    not_applicable: no caller speaks
  - name: audio_clarity
    title: Clean signal
    question: Is the agent's sound free of noise, crackle, distortion, dropouts and muffling?
    lowest: such faults get in the way of listening
    highest: none can be heard
