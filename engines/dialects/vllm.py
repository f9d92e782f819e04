"""What vLLM heeds on each API."""

from deadheat.engines.dialects.messages import MESSAGES_OPTIONS, Messages
from deadheat.engines.dialects.openai import OpenAIChat, OpenAICompletions
from deadheat.engines.dialects.pooling import OpenAIEmbeddings, VllmRerank
from deadheat.engines.dialects.responses import RESPONSES_OPTIONS, Responses
from deadheat.engines.dialects.thinking import IN_TEMPLATE
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect

_ON_RESPONSES = (
    *RESPONSES_OPTIONS,
    *("top_k", "min_p", "seed", "stop", "stop_token_ids", "logit_bias", "structured_outputs"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "chat_template_kwargs"),
)

VLLM_DIALECTS: dict[Api, Dialect] = {
    # Only chat has parsers that hold tokens back. On raw text, running totals would cost vLLM its fast path.
    "chat": OpenAIChat(running_totals=True, thinking=IN_TEMPLATE),
    "completions": OpenAICompletions(),
    "responses": Responses(options=_ON_RESPONSES, thinking=IN_TEMPLATE),
    "messages": Messages(options=(*MESSAGES_OPTIONS, "chat_template_kwargs"), thinking=IN_TEMPLATE),
    "embeddings": OpenAIEmbeddings(),
    "rerank": VllmRerank(),
}
