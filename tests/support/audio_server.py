"""A loopback server with OpenAI's two audio endpoints. Its speech is a WAV file whose samples spell the input."""

import io
import wave
from email import message_from_bytes, policy

from support.model_server import ModelServer, Status


def recording(seconds=1.0, samples=None):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(samples or bytes(int(32000 * seconds)))
    return file.getvalue()


def words_in(speech):
    with wave.open(io.BytesIO(speech)) as sound:
        return sound.readframes(sound.getnframes()).decode("utf-16-le")


class AudioServer(ModelServer):
    """`heard` is the body of each transcription. `instead()` may give a Status or a HangUp in place of any answer."""

    def __init__(self, text="Is packet 37 complete?"):
        super().__init__(None)
        self.heard, self.instead = {"text": text}, lambda: None
        self.recordings, self.spoken = [], []

    def models(self, **more):
        return {
            "ears": {"model": "openai-compatible:whisper", "base_url": self.url, "audio": "transcription"}
            | more.get("ears", {}),
            "mouth": {"model": "openai-compatible:kokoro", "base_url": self.url, "audio": "speech"}
            | more.get("mouth", {}),
        }

    def _answer(self, received):
        self.received.append(received)
        if received.path == "/audio/transcriptions":
            head = f"Content-Type: {received.headers['Content-Type']}\r\n\r\n".encode()
            parts = message_from_bytes(head + received.body, policy=policy.HTTP).iter_parts()
            form = {part.get_param("name", header="content-disposition"): part for part in parts}
            fields = {name: part.get_payload(decode=True) for name, part in form.items()}
            self.recordings.append(fields | {"filename": form["file"].get_filename()})
            return self.instead() or Status(200, body=self.heard)
        if received.path != "/audio/speech":
            return Status(404)
        self.spoken.append(received.body)
        if len(received.body["input"]) > 4096:
            return Status(400)
        speech = recording(samples=received.body["input"].encode("utf-16-le"))
        # It is sent as it is made, so its header cannot give its length.
        speech = speech[:4] + b"\xff" * 4 + speech[8:40] + b"\xff" * 4 + speech[44:]
        return self.instead() or Status(200, {"Content-Type": "audio/wav"}, speech)


VOICE = {"transcription": "ears", "speech": "mouth"}
