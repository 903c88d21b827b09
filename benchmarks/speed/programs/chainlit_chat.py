"""A Chainlit app that relays a model's stream, with no sign-in and no storage."""

from typing import Any

import chainlit
from openai import AsyncOpenAI

model = AsyncOpenAI()


async def relay(message: Any) -> None:
    answer = chainlit.Message(content="")
    asked: Any = [{"role": "user", "content": message.content}]
    async for chunk in await model.chat.completions.create(model="paced", messages=asked, stream=True):
        if chunk.choices and (token := chunk.choices[0].delta.content):
            await answer.stream_token(token)
    await answer.send()


chainlit.on_message(relay)
