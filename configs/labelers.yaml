# Which hosted labeler is closest to the listeners, with and without hints? Each hears the dev pairs twice.
# Name your own models, as in: --set "labelers=[gemini:MODEL, openai:MODEL@http://127.0.0.1:8000/v1]"
stages: [measure, calibrate]
labelers: ["gemini:gemini-3.1-pro-preview"]
