# Settings for `pipeline run`. A commented line shows the default. Paths are relative to this file.
## The folder of videos, searched at any depth, or an address such as s3://bucket/prefix.
# videos: raw_videos
## Features made elsewhere, in place of videos: for each stream a .h5, a folder of .npy, or a path with {id}.
# imported_features: []
## A table of video, caption and optionally split, a benchmark's own files, or a folder of subtitles.
# annotations: ["captions.csv"]
## A table of video and split, or lists of ids with train, val or test in their names. They beat the annotations.
# splits: []
## Of your tables, subtitles and text. Spreadsheets also save cp1252 and utf-16. JSON is always UTF-8.
# encoding: utf-8
## Leave out model-labelled annotations, and so take only the sentences that a person has written or confirmed.
# only_reviewed: false
## Draw missing splits from a hash of each id. When false, a missing split is an error.
# draw_splits: true
## Where the stages write.
# out: artifacts
## Of this run, whose model, captions and scores then go to named/NAME under out, and displace no other's.
# name: null
## sfg writes a paragraph for an untrimmed video; sgn writes a sentence for a clip; served asks a model on a server;
## vlm fine-tunes a pretrained vision-language model.
# model: sfg
## Where per-video work runs. auto starts Ray when there is enough to do.
# executor: auto
## A running Ray cluster to do that work on: its head's host:port, or auto. null starts Ray on this machine.
# ray_address: null
## Ray workers. null is one per core as far as memory allows, or one per GPU for work that needs no decoding.
# workers: null
## auto uses CUDA when there is a GPU that PyTorch can use. mps, Apple's GPU, is untried.
# device: auto
## Stop early once clearly more than this share of the videos fails. 1 never stops.
# max_failure_share: 0.5
## For `caption` to ask of each segment. They join those that the folder has. --ask adds one.
# questions: []
## What `caption` writes for each segment. detailed is a paragraph: subject, action, setting and camera.
# describe: sentence
## Columns for `caption` to fill in, such as mood, "light: day|night" or "guests: number". --fields sets them.
# fields: []
## A line that `caption` tells the model about every video, such as names or the place.
# context: null
## The same for each video: a table with its name and any other columns. --context sets either.
# context_table: null
## In which `caption` writes, such as de. null is English.
# language: null

segments:
  ## Cut at every shot boundary, into clips of so many seconds, such as 3-10. --shots sets it.
  # shots: null
  ## Your own spans: a table of video, start and end, or PySceneDetect's list or a folder of those. --segments.
  # table: null

screen_text:
  ## Read the words that the frames show: slides, signs and titles. --read-text sets it.
  # read: false
  ## Tell a vision-language model those of each segment.
  # in_prompt: true

objects:
  ## Count people, vehicles and animals. null does so on a still camera, or for a question. --objects sets it.
  # detect: null
  ## An object detector that transformers loads and that has COCO's labels, by hub name or folder.
  # model: facebook/detr-resnet-50
  ## The shorter side of the frames that it is shown. A larger one finds smaller objects, and takes longer.
  # side: 336
  ## A file that names areas of a still camera's picture, for the time spent in each. --zones sets it.
  # zones: null

paragraphs:
  ## Have the model write each paragraph, at one more request a video. null is true, except for SmolVLM.
  # drafted: null

cache:
  ## Where videos from a bucket are kept while they are needed. null is your cache folder, on each machine.
  # folder: null
  ## Its size. The oldest files make room.
  # gigabytes: 20.0
  ## Of the frames that --out keeps, so that they are decoded once. null is 5, or 0 without report.thumbnails.
  # frame_gigabytes: null

columns:
  ## The annotations' column, or field, that names the video. null finds it.
  # video: null
  ## The one that holds the caption.
  # caption: null
  ## The one that holds the split.
  # split: null
  ## The one that says when a sentence's event starts.
  # start: null
  ## The one that says when it ends.
  # end: null

features:
  ## Any timm model by name, or an image encoder on the hub such as facebook/dinov2-small. null leaves it out.
  # appearance: resnet18.a1_in1k
  ## A file or folder to load that backbone from, instead of downloading it.
  # appearance_weights: null
  ## X-CLIP by hub name, or a 3D CNN such as pytorchvideo/x3d_s or torchvision/r2plus1d_18. null leaves it out.
  # motion: microsoft/xclip-base-patch32
  ## A file or folder to load that backbone from, instead of downloading it.
  # motion_weights: null
  ## A text encoder such as sentence-transformers/all-MiniLM-L6-v2, for the words that are said. null leaves it out.
  # speech: null
  ## A file or folder to load that backbone from, instead of downloading it.
  # speech_weights: null
  ## Rows per second of video.
  # rate: 1.0
  ## A fixed number of evenly spaced rows per video. It takes the place of rate.
  # count: null
  ## The decoder shrinks frames until their shorter side is this long. Each backbone resizes from there.
  # decode_size: 256
  ## auto is float16 on a GPU and float32 on a CPU. int8 speeds up transformers on x86, and never uses a GPU.
  # precision: auto
  ## A folder that several runs, and `pipeline caption`, can share. null is 02_features under out.
  # store: null
  ## Seconds that a decoder may stay silent before it is ended. Large files and frames get a multiple of it.
  # decode_deadline: 60.0

speech:
  ## Write down what is said, from a subtitle track where there is one. --speech sets it.
  # transcribe: false
  ## A Whisper model, by hub name or folder.
  # model: openai/whisper-base
  ## Such as en or de. null detects it.
  # language: null
  ## Tell a vision-language model the words of each segment. For SFG and SGN, see features.speech.
  # in_prompt: false

grounding:
  ## The SigLIP or CLIP model, by hub name or folder, that checks a vision-language model's sentences.
  # model: google/siglip-base-patch16-224

triplets:
  ## A spaCy pipeline with a parser, by package name or folder.
  # spacy_model: en_core_web_sm
  ## Rarer words stay out of the vocabulary. null is 4, or less if that would leave a tenth of the text unknown.
  # min_count: null

train:
  ## The length of the schedule. Training may stop earlier. 0 takes a pretrained model as it is.
  # epochs: 7
  ## An epoch passes over a small dataset as often as it takes to make this many steps.
  # min_steps_per_epoch: 40
  ## Stop after this many epochs in a row that score clearly below the best. 0 never stops early.
  # patience: 3
  ## Captions in a step.
  # batch_size: 32
  ## AdamW decays weights apart from the gradient; Adamax adds the decay to it.
  # optimizer: adamw
  ## The peak of the cosine schedule.
  # learning_rate: 0.003
  ## The share of the schedule over which the learning rate rises.
  # warmup: 0.05
  ## Applied to matrices, not to biases or norms.
  # weight_decay: 0.05
  ## Gradients are scaled down to this norm.
  # clip_norm: 1.0
  ## Longer training captions are cut, at a sentence's end where possible. References never are.
  # max_words: 100
  ## Where word vectors start from: a GloVe text file, or a text encoder by hub name or folder. null is noise.
  # word_vectors: sentence-transformers/all-MiniLM-L6-v2
  ## Probability spread over the other words.
  # label_smoothing: 0.0
  ## Validate and keep a moving average of the weights, with this half-life in epochs. 0 is off.
  # weight_averaging: 1.0
  ## Each time a video is seen, up to this share of its rows is left out.
  # temporal_dropout: 0.3
  ## Use bfloat16 on GPUs that have it, and with fast_cpu on such CPUs.
  # mixed_precision: true
  ## Train SFG or SGN faster on a CPU, with bfloat16, cheaper dropout and less padding. A seed gives another model.
  # fast_cpu: false
  ## On a CPU, the same seed gives the same model.
  # seed: 0
  ## A validation split with more videos than this is decoded by beam, since consensus is slow.
  # consensus_validation_videos: 100
  ## How many share each step of the vision-language model's. null is one for each GPU, up to the batch size.
  # processes: null
  ## An SFG or SGN bundle to carry on from, on these videos. It gives the model's settings, and gains their words.
  # start_from: null

  validation:
    ## beam finds the likeliest caption. consensus samples many, and keeps what most of them agree on.
    # search: consensus
    ## Fewer than for the final captions, since this is paid every epoch.
    # consensus_samples: 64
    ## The share of its merit that a candidate of consensus loses for each four words in a row that nobody wrote.
    # fluency: 0.3
    ## Of beam search. 1 is greedy decoding.
    # beam_width: 1
    ## α: beams are ranked by log-probability over ((5 + length) / 6) ** α.
    # length_penalty: 1.0
    ## No run of this many words, and no sentence, is written twice. 0 allows repeats.
    # block_ngrams: 4
    ## No sentence ends on a word such as "the" or is cut short, and consensus prefers those that have a verb.
    # whole_sentences: true
    ## The longest caption that is written.
    # max_words: 100

captions:
  ## beam finds the likeliest caption. consensus samples many, and keeps what most of them agree on.
  # search: consensus
  ## Sentences sampled for each one that consensus writes.
  # consensus_samples: 256
  ## The share of its merit that a candidate of consensus loses for each four words in a row that nobody wrote.
  # fluency: 0.3
  ## Of beam search. 1 is greedy decoding.
  # beam_width: 1
  ## α: beams are ranked by log-probability over ((5 + length) / 6) ** α.
  # length_penalty: 1.0
  ## No run of this many words, and no sentence, is written twice. 0 allows repeats.
  # block_ngrams: 4
  ## No sentence ends on a word such as "the" or is cut short, and consensus prefers those that have a verb.
  # whole_sentences: true
  ## The longest caption that is written.
  # max_words: 100

evaluate:
  ## paragraph scores letters only, as SFG's tables do. coco uses the PTB tokenizer, as SGN's do, and needs Java.
  # protocol: paragraph
  ## false leaves out METEOR and the timed scores of words, which are slow.
  # meteor: true
  ## For Factuality, whose weights were fitted to this one: its name, or a folder. null leaves that score out.
  # text_encoder: sentence-transformers/all-MiniLM-L6-v2

report:
  ## The most videos that report.html shows. With thumbnails, each adds about 30 kB.
  # videos: 200
  ## false leaves all pictures of the videos out, as for a report that will be shared.
  # thumbnails: true

sfg:
  ## Width of frames, anchors and words.
  # width: 128
  ## Attention heads. They must divide the width.
  # heads: 4
  ## Blocks of clip-level grouping, video-level grouping and a transformer layer.
  # encoder_blocks: 2
  ## Transformer layers that write the paragraph.
  # decoder_layers: 2
  ## Dropout inside the model.
  # dropout: 0.15
  ## Dropout on the video features.
  # feature_dropout: 0.4
  ## A video with more rows is thinned evenly to this many.
  # max_frames: 400
  ## Clip-level grouping keeps one frame in this many. 1 turns it off.
  # clip_size: 2
  ## Anchors of video-level grouping. 0 turns it off, with both contrastive losses and anchor attention.
  # anchors: 6
  ## How an anchor scores frames: by similarity and salience, by learned queries and keys, or by Eq. 6's product.
  # selector: likeness
  ## In training, an anchor takes one frame, or Eq. 7's weighted sum of all. In inference it always takes one.
  # selection: hard
  ## What stands for a clip: its anchor plus the selected frame, or that frame alone, as §3.2 describes it.
  # clip_output: sum
  ## Frames keep their positions under train.temporal_dropout. With false they are renumbered, and close the gaps.
  # keep_positions: false
  ## What anchors start from in training. Inference always uses frames.
  # anchor_start: frames
  ## Which frames start the anchors.
  # anchor_spacing: even
  ## Whether the last block groups clips before or after its other parts (Fig. 5, a and b).
  # block_order: clip_first
  ## How a word's view of the anchors joins its view of the frames.
  # fusion: concat
  ## Use the word embedding as the output layer too. The contrastive losses then move that layer as well.
  # tied_output: true
  ## λ1, the weight of the intra-contrastive loss.
  # intra_weight: 0.3
  ## λ2, the weight of the inter-contrastive loss.
  # inter_weight: 0.5
  ## τ of the intra-contrastive loss.
  # temperature: 0.1
  ## σ of the inter-contrastive loss.
  # margin: 0.2
  ## Beyond the paper: estimate the number of sentences, and steer each to a scene of its own.
  # sentence_plan: true
  ## Beyond the paper, and in place of the plan: each sentence is led by the anchors that come next.
  # leading_anchors: false

sgn:
  ## Each feature stream is projected to this width.
  # stream_width: 256
  ## Width of words and phrases.
  # word_width: 128
  ## Width of the phrase encoder's keys and values.
  # phrase_key_width: 32
  ## Width of the phrase encoder's feed-forward layer.
  # phrase_inner_width: 128
  ## Width of the semantic aligner and of the decoder's attention.
  # attention_width: 64
  ## Width of the decoder's state.
  # lstm_width: 256
  ## Dropout on the decoder's input and output.
  # dropout: 0.3
  ## Dropout on the video features.
  # feature_dropout: 0.3
  ## A video with more rows is thinned evenly to this many.
  # max_frames: 30
  ## What frames are grouped around. With none the decoder attends to frames, as in the TA baseline.
  # group_by: phrases
  ## How words join into phrases. With projections, the paper's queries and keys, only one phrase survives.
  # phrase_attention: likeness
  ## With likeness, the scale of the cosine between two words. Lower values give phrases of more words.
  # phrase_sharpness: 3.0
  ## Drop phrases that resemble another (Algorithm 1).
  # suppress: true
  ## τ: two phrases whose word attentions overlap by more resemble each other.
  # similarity_threshold: 0.2
  ## λ, the weight of the contrastive attention loss.
  # contrastive_weight: 0.16
  ## Whose words a negative video avoids: those of the caption being learned, or of all of its video's captions.
  # negatives: caption

served:
  ## An OpenAI-compatible server, such as http://localhost:8000/v1. Frames are sent to it. --endpoint sets it.
  # endpoint: null
  ## The server's name for the model. --model sets it.
  # model: null
  ## The environment variable with this endpoint's key. null sends none, but OPENAI_API_KEY to OpenAI's own.
  # key_variable: null
  ## What it is asked about each segment. An answer to your own is kept whole, and to this one as a sentence.
  # prompt: These frames are from one scene of a video, in order. Say what happens in one short sentence.
  ## Frames in each request.
  # frames_per_event: 4
  ## Their shorter side, at most.
  # frame_size: 448
  ## The most frames that are sent of one video, which merges events to fit. null is as many as they need.
  # max_frames: null
  ## As for pretrained: lower gives more events.
  # event_price: 1.5
  ## An answer that reaches this is a failure. A model that thinks first needs several thousand.
  # max_tokens: 300
  ## Requests for each segment, of whose answers the frames choose one. You pay for each.
  # samples: 1
  ## More fields for each request, as JSON, such as '{"reasoning_effort": "none"}'.
  # fields: null
  ## The most that are in flight at once.
  # requests: 8
  ## Seconds to wait for an answer.
  # timeout: 120.0
  ## Of a request that was throttled, timed out or lost. Retry-After is honoured.
  # retries: 6

pretrained:
  ## small, medium, large, a hub name or a folder. Left out, a new folder takes the largest that suits the machine.
  # model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
  ## What it is asked about each event. An answer to your own is kept whole, and to this one as a sentence.
  # prompt: Provide a one-sentence caption for the provided image.
  ## Frames that it is shown of each event. Left out, Qwen gets two for every 64 visual_tokens, and at most 16.
  # frames_per_event: 4
  ## An event's frames are scaled down to cost Qwen and its like so many tokens. Left out it is 256; null is all.
  # visual_tokens: null
  ## The most frames that it is shown of one video, which merges events to fit. null is as many as they need.
  # max_frames: null
  ## How much a cut must part unlike frames, in seconds times their unlikeness. Lower gives more events.
  # event_price: 1.5
  ## The longest answer, in the model's tokens.
  # max_tokens: 60
  ## false gives SmolVLM its frames as other models get them: as a video with its times, or as separate pictures.
  # tiles: true
  ## SmolVLM is shown so many frames tiled into each picture, and its cost is by the picture.
  # frames_per_picture: 4
  ## Sentences written to choose one. null is 9, 48 if tuned, 1 for your prompt. Left out, all but SmolVLM write 1.
  # samples: null
  ## On x86, mixed is bfloat16 for linear layers alone, and int8 is for the tower alone. auto suits the device.
  # precision: auto
  ## The commit of a hub model. null is the pinned one, or that in the cache, or the latest. A bundle has its own.
  # revision: null
  ## A video up to this long is one event. null has training set it if the captions are single sentences.
  # clip_seconds: null
  ## Of the adapters that fine-tuning adds.
  # rank: 8
  ## At most so many of a segment's sentences are trained on in an epoch, and the next epoch takes others.
  # sentences_per_segment: 10
