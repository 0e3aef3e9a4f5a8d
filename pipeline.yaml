# Settings for `pipeline run`, and for `pipeline caption --config pipeline.yaml`.
# Each commented line shows a default: uncomment it to change it. Paths are relative to this file.
## The folder of videos, which is searched recursively, or a URL such as s3://bucket/prefix.
# videos: raw_videos
## Precomputed features to use instead of videos. Give one entry per stream: an .h5 file, a folder of .npy files, or a
## path with {id} in it.
# imported_features: []
## The reference captions: a table of video, caption and optionally split, a benchmark's own files, or a folder of
## subtitles.
# annotations: ["captions.csv"]
## A table of video and split, or lists of video ids with train, val or test in their file names. These override the
## splits in the annotations.
# splits: []
## The text encoding of your tables, subtitles and text files. Spreadsheets often save cp1252 or utf-16. JSON is
## always read as UTF-8.
# encoding: utf-8
## Use only the annotations that a person has written or confirmed, and leave out model-labelled ones.
# only_reviewed: false
## Assign a split to each video that has none, from a hash of its id. With false, a missing split is an error.
# draw_splits: true
## The output folder of `pipeline run`.
# out: artifacts
## A name for this run. Its model, captions and scores then go in named/NAME in the output folder, and don't replace
## those of other runs.
# name: null
## The kind of model: sfg writes a paragraph for an untrimmed video; sgn writes a sentence for a clip; served asks a
## model on a server; vlm runs or fine-tunes a pretrained vision-language model.
# model: sfg
## Where videos are processed: in parallel with Ray, or in this process (local). auto starts Ray for large jobs.
# executor: auto
## The host:port of a running Ray cluster's head node, or auto to find the cluster that this machine belongs to. null
## starts Ray on this machine.
# ray_address: null
## The number of Ray workers. null means one per core, as far as memory allows, or one per GPU for work that decodes
## no video.
# workers: null
## The device that models run on. auto uses CUDA if PyTorch can use a GPU, and the CPU otherwise. mps, Apple's GPU, is
## untested.
# device: auto
## Stop early once it is clear that more than this share of the videos fails. 1 never stops.
# max_failure_share: 0.5
## Questions to ask about every segment. They are added to those that the output folder already has. --ask adds one.
# questions: []
## What to write for each segment: a sentence, or a detailed paragraph on its subject, action, setting and camera.
## --describe sets it.
# describe: sentence
## Extra columns for the model to fill in, such as mood, "light: day|night" or "guests: number". --fields sets them.
# fields: []
## Background that the model is given for every video, such as names or the place. --context sets it.
# context: null
## A table of background for each video: a video column, and any other columns. --context sets it when given a file.
# context_table: null
## The language to write captions in, such as de. null means English. --language sets it.
# language: null

segments:
  ## Split at every shot change, into clips of MIN-MAX seconds, such as 3-10. --shots sets it.
  # shots: null
  ## Your own segments: a table of video, start and end, or a PySceneDetect scene list, or a folder of such lists.
  ## --segments sets it.
  # table: null

screen_text:
  ## Read the text in the frames, such as slides, signs and titles. --read-text sets it.
  # read: false
  ## Add each segment's on-screen text to the vision-language model's prompt.
  # in_prompt: true

objects:
  ## Run the object detector on every video (true), or on none (false). null runs it on video from a still camera, and
  ## where a question or a zone needs it. --objects sets it to true.
  # detect: null
  ## The detector, by Hugging Face name or folder. It must load in transformers and have COCO's labels.
  # model: facebook/detr-resnet-50
  ## The shorter side, in pixels, of the frames that the detector sees. Larger frames find smaller objects, and take
  ## longer.
  # side: 336
  ## A YAML file of named areas in a still camera's picture. The time spent in each is recorded. --zones sets it.
  # zones: null

paragraphs:
  ## Have the model write each video's paragraph from its sentences, at one more request per video. With false, the
  ## paragraph is built by rules. null means true, except for SmolVLM.
  # drafted: null

clock:
  ## The cameras' time zone, such as Europe/Berlin or +01:00. With null, a name's time stays as it is written.
  # timezone: null
  ## How paths hold the time and the camera, such as {camera}_%d-%m-%Y_%H%M%S. --name-pattern sets them.
  # patterns: []
  ## How to take a time in a file's name that has no offset.
  # names: local
  ## How to take the creation time in a file's metadata. The standard says UTC, but many cameras write local time.
  # metadata: utc
  ## Whether a file's time is that of the recording's start or of its end.
  # marks: start

cache:
  ## Where videos from a bucket are downloaded to. null means your user cache folder, on each machine.
  # folder: null
  ## The size limit of that folder, in GB. The oldest files are deleted to make room.
  # gigabytes: 20.0
  ## The size limit, in GB, of the decoded frames that the output folder keeps so as not to decode them twice. null
  ## means 5, or 0 if report.thumbnails is false.
  # frame_gigabytes: null

columns:
  ## The column with the video's name.
  # video: null
  ## The column with the caption.
  # caption: null
  ## The column with the split: train, val or test.
  # split: null
  ## The column with a sentence's start time.
  # start: null
  ## The column with a sentence's end time.
  # end: null

features:
  ## The backbone for single frames: any timm model, or a Hugging Face encoder such as facebook/dinov2-small. null
  ## leaves this stream out.
  # appearance: resnet18.a1_in1k
  ## A local file or folder with the appearance backbone's weights, to use instead of downloading them.
  # appearance_weights: null
  ## The backbone for motion: an X-CLIP model, or a 3D CNN such as pytorchvideo/x3d_s or torchvision/r2plus1d_18. null
  ## leaves this stream out.
  # motion: microsoft/xclip-base-patch32
  ## A local file or folder with the motion backbone's weights, to use instead of downloading them.
  # motion_weights: null
  ## A text encoder for the transcript, such as sentence-transformers/all-MiniLM-L6-v2. null leaves this stream out.
  # speech: null
  ## A local file or folder with the speech backbone's weights, to use instead of downloading them.
  # speech_weights: null
  ## How many frames are sampled per second of video. Each gives one feature vector per stream.
  # rate: 1.0
  ## Sample this many evenly spaced frames from every video, instead of using rate.
  # count: null
  ## Frames are scaled down while decoding, to this many pixels on the shorter side. Each backbone resizes them from
  ## there.
  # decode_size: 256
  ## The backbones' numeric precision. auto is float16 on a GPU and float32 on a CPU. int8 speeds up transformer
  ## backbones on x86 CPUs, and never uses a GPU.
  # precision: auto
  ## A folder for the features, which several runs and `pipeline caption` can share. null means 02_features in the
  ## output folder.
  # store: null
  ## How many seconds a video decoder may hang before it is stopped. Large files and large frames get a multiple of
  ## this.
  # decode_deadline: 60.0

speech:
  ## Transcribe speech. A video's subtitle track is used if it has one, and Whisper otherwise. --speech sets it.
  # transcribe: false
  ## The Whisper model, by Hugging Face name or folder.
  # model: openai/whisper-base
  ## The spoken language, such as en or de. null detects it.
  # language: null
  ## Add each segment's transcript to the vision-language model's prompt. For SFG and SGN, use features.speech.
  # in_prompt: false

grounding:
  ## The SigLIP or CLIP model that scores how well a sentence matches its frames, by Hugging Face name or folder.
  # model: google/siglip-base-patch16-224

triplets:
  ## The spaCy pipeline that parses the captions, by package name or folder. It must have a dependency parser.
  # spacy_model: en_core_web_sm
  ## How often a word must occur in the training captions to enter the vocabulary. null means 4, or less if that would
  ## leave a tenth of the text unknown.
  # min_count: null

train:
  ## The number of epochs. Training may stop earlier. 0 uses a pretrained model without fine-tuning.
  # epochs: 7
  ## The fewest steps in an epoch. A small dataset is repeated to reach it.
  # min_steps_per_epoch: 40
  ## Stop early after this many epochs in a row whose validation score is clearly below the best. 0 never stops early.
  # patience: 3
  ## The number of captions in a training step.
  # batch_size: 32
  ## AdamW decouples weight decay from the gradient. Adamax adds it to the gradient.
  # optimizer: adamw
  ## The peak learning rate of the cosine schedule.
  # learning_rate: 0.003
  ## The share of the schedule over which the learning rate rises to its peak.
  # warmup: 0.05
  ## The weight decay, for weight matrices only. Biases and normalization layers get none.
  # weight_decay: 0.05
  ## Gradients are clipped to this norm.
  # clip_norm: 1.0
  ## Training captions are truncated to this many words, at the end of a sentence where possible. References for
  ## scoring never are.
  # max_words: 100
  ## What initializes the word embeddings: a GloVe text file, or a text encoder by Hugging Face name or folder. null
  ## initializes them at random.
  # word_vectors: sentence-transformers/all-MiniLM-L6-v2
  ## Label smoothing: the probability that is spread over the words other than the target.
  # label_smoothing: 0.0
  ## The half-life, in epochs, of a moving average of the weights, which is validated and saved. 0 turns averaging
  ## off.
  # weight_averaging: 1.0
  ## Data augmentation: each time a video is used, up to this share of its feature vectors is dropped.
  # temporal_dropout: 0.3
  ## Train in bfloat16 on GPUs that support it, and with fast_cpu also on CPUs that do.
  # mixed_precision: true
  ## Train SFG or SGN faster on a CPU, with bfloat16, cheaper dropout and less padding. The same seed then gives a
  ## different model.
  # fast_cpu: false
  ## The random seed. On a CPU, the same seed gives the same model.
  # seed: 0
  ## If the validation split has more videos than this, it is decoded with beam search, because consensus is slow.
  # consensus_validation_videos: 100
  ## The number of data-parallel processes for fine-tuning. null means one per GPU, up to the batch size.
  # processes: null
  ## The folder of a trained SFG or SGN model to continue training from. Its model settings are kept, and the new
  ## captions' words are added to its vocabulary.
  # start_from: null

  validation:
    ## beam finds the most likely caption. consensus samples many and keeps the one that agrees most with the others
    ## (minimum Bayes risk decoding).
    # search: consensus
    ## How many candidates consensus samples for each sentence. The default is low because this runs every epoch.
    # consensus_samples: 64
    ## Under consensus, the share of its score that a candidate loses for each 4-gram that is not in the training
    ## captions.
    # fluency: 0.3
    ## The beam size of beam search. 1 is greedy decoding.
    # beam_width: 1
    ## The length penalty α: beams are ranked by log-probability / ((5 + length) / 6) ** α.
    # length_penalty: 1.0
    ## Never repeat an n-gram of this length, or a whole sentence. 0 allows repeats.
    # block_ngrams: 4
    ## Never end a sentence on a word such as "the", or cut it short. Consensus also prefers sentences that have a
    ## verb.
    # whole_sentences: true
    ## The most words in a generated caption.
    # max_words: 100

captions:
  ## beam finds the most likely caption. consensus samples many and keeps the one that agrees most with the others
  ## (minimum Bayes risk decoding).
  # search: consensus
  ## How many candidates consensus samples for each sentence.
  # consensus_samples: 256
  ## Under consensus, the share of its score that a candidate loses for each 4-gram that is not in the training
  ## captions.
  # fluency: 0.3
  ## The beam size of beam search. 1 is greedy decoding.
  # beam_width: 1
  ## The length penalty α: beams are ranked by log-probability / ((5 + length) / 6) ** α.
  # length_penalty: 1.0
  ## Never repeat an n-gram of this length, or a whole sentence. 0 allows repeats.
  # block_ngrams: 4
  ## Never end a sentence on a word such as "the", or cut it short. Consensus also prefers sentences that have a verb.
  # whole_sentences: true
  ## The most words in a generated caption.
  # max_words: 100

evaluate:
  ## paragraph scores letters only, as the SFG paper does. coco uses the PTB tokenizer, as the SGN paper does, and
  ## needs Java.
  # protocol: paragraph
  ## Compute METEOR and the timed scores that compare words, which are slow.
  # meteor: true
  ## The text encoder for the Factuality score, by Hugging Face name or folder. The score's weights were fitted to the
  ## default. null skips that score.
  # text_encoder: sentence-transformers/all-MiniLM-L6-v2

report:
  ## The most videos that report.html shows. To keep the page near 16 MB, or 80 kB per video if that is more, it shows
  ## smaller frames, then one frame per sentence, and then fewer videos.
  # videos: 200
  ## Show frames of the videos. Set it to false for a report that you will share.
  # thumbnails: true

sfg:
  ## The model's hidden size, for frames, anchors and words alike.
  # width: 128
  ## The number of attention heads. It must divide width.
  # heads: 4
  ## The number of encoder blocks. Each has clip-level grouping, video-level grouping and a transformer layer.
  # encoder_blocks: 2
  ## The number of transformer layers in the decoder.
  # decoder_layers: 2
  ## The dropout rate inside the model.
  # dropout: 0.15
  ## The dropout rate on the video features.
  # feature_dropout: 0.4
  ## The most feature vectors per video. A longer video is subsampled evenly.
  # max_frames: 400
  ## Clip-level grouping keeps one frame out of this many. 1 turns it off.
  # clip_size: 2
  ## The number of anchors, which each pick a key frame in video-level grouping. 0 turns off that grouping, both
  ## contrastive losses and the decoder's attention to anchors.
  # anchors: 6
  ## How an anchor scores frames: by similarity and salience (likeness), by learned queries and keys (projections), or
  ## by the dot product of the paper's Eq. 6 (product).
  # selector: likeness
  ## In training, an anchor takes one frame (hard), or the weighted sum of all frames in Eq. 7 (soft). Inference
  ## always takes one frame.
  # selection: hard
  ## What represents a clip after grouping: its anchor plus the selected frame (sum), or that frame alone, as in the
  ## paper's §3.2 (frame).
  # clip_output: sum
  ## Keep the original positions of the frames that train.temporal_dropout leaves. With false, they are renumbered
  ## without gaps.
  # keep_positions: false
  ## What initializes the anchors in training: frames, the caption's triplets as in the paper, or either at random
  ## (mixed). Inference always uses frames.
  # anchor_start: frames
  ## Whether the frames that initialize the anchors are evenly spaced or random.
  # anchor_spacing: even
  ## Whether the last encoder block runs clip-level grouping before or after its other parts (Fig. 5, a and b).
  # block_order: clip_first
  ## How the decoder combines its attention to anchors with its attention to frames. none ignores the anchors.
  # fusion: concat
  ## Share the weights of the word embedding and the output layer. The contrastive losses then update both.
  # tied_output: true
  ## The weight of the intra-contrastive loss, λ1.
  # intra_weight: 0.3
  ## The weight of the inter-contrastive loss, λ2.
  # inter_weight: 0.5
  ## The temperature of the intra-contrastive loss, τ.
  # temperature: 0.1
  ## The margin of the inter-contrastive loss, σ.
  # margin: 0.2
  ## Predict the number of sentences, and steer each one to its own scene. This is not in the paper.
  # sentence_plan: true
  ## Steer each sentence with the next anchors in time order. This is not in the paper, and needs sentence_plan to be
  ## false.
  # leading_anchors: false

sgn:
  ## The size that each feature stream is projected to.
  # stream_width: 256
  ## The size of the word and phrase embeddings.
  # word_width: 128
  ## The size of the phrase encoder's keys and values.
  # phrase_key_width: 32
  ## The size of the phrase encoder's feed-forward layer.
  # phrase_inner_width: 128
  ## The hidden size of the semantic aligner and of the decoder's attention.
  # attention_width: 64
  ## The hidden size of the decoder's LSTM.
  # lstm_width: 256
  ## The dropout rate on the decoder's input and output.
  # dropout: 0.3
  ## The dropout rate on the video features.
  # feature_dropout: 0.1
  ## The standard deviation of the Gaussian noise that training adds to a clip's normalised features.
  # feature_noise: 0.5
  ## The most feature vectors per video. A longer video is subsampled evenly.
  # max_frames: 30
  ## What frames are grouped by. With none, the decoder attends to single frames, as in the paper's temporal attention
  ## baseline.
  # group_by: phrases
  ## How words are combined into phrases: by cosine similarity (likeness), or by the paper's learned queries and keys
  ## (projections). With projections, only one phrase survives suppression.
  # phrase_attention: likeness
  ## The scale of the cosine similarity between words, when phrase_attention is likeness.
  # phrase_sharpness: 3.0
  ## What the score of two words loses for each position between them, when phrase_attention is likeness. Lower values
  ## give longer phrases.
  # phrase_distance_penalty: 0.5
  ## Drop phrases that are similar to another phrase (the paper's Algorithm 1).
  # suppress: true
  ## The paper's τ: two phrases count as similar when their attention to words overlaps by more than this.
  # similarity_threshold: 0.2
  ## The weight of the contrastive attention loss, λ.
  # contrastive_weight: 0.16
  ## How negative videos are sampled: they share no words with the caption being learned (caption), or with any
  ## caption of its video (video).
  # negatives: caption

served:
  ## The server's URL, such as http://localhost:8000/v1. Frames are sent to it. --endpoint sets it.
  # endpoint: null
  ## The server's name for the model. --model sets it.
  # model: null
  ## The name of the environment variable that holds the server's API key. With null, OPENAI_API_KEY is sent to OpenAI
  ## or to the server in OPENAI_BASE_URL, and other servers get no key.
  # key_variable: null
  ## The prompt for each segment. The answer to the default prompt is trimmed to one sentence; the answer to your own
  ## is kept whole.
  # prompt: These frames are from one scene of a video, in order. Say what happens in one short sentence.
  ## How many frames of a segment are sent in each request.
  # frames_per_event: 4
  ## Frames are scaled down until their shorter side is at most this many pixels.
  # frame_size: 448
  ## The most frames that are sent of one video. Segments are merged to stay within it. null means no limit.
  # max_frames: null
  ## The penalty for each boundary between segments, as in pretrained.event_price. Lower values give more segments.
  # event_price: 1.5
  ## The most tokens in an answer. One that reaches this limit counts as failed. A reasoning model needs several
  ## thousand.
  # max_tokens: 300
  ## How many captions are requested for each segment. The one that best matches the frames is kept. Each is a
  ## separate request, and is billed as one.
  # samples: 1
  ## Extra fields for the body of each request, as JSON, such as '{"reasoning_effort": "none"}'.
  # fields: null
  ## The most concurrent requests.
  # requests: 8
  ## How many seconds to wait for an answer.
  # timeout: 120.0
  ## How often to retry a request that was rate-limited, timed out or lost. The Retry-After header is honoured.
  # retries: 6

pretrained:
  ## small, medium, large, or a Hugging Face model's name or folder. If you don't set it, a new output folder gets the
  ## largest size that suits the machine.
  # model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
  ## The prompt for each segment. The answer to the default prompt is trimmed to one sentence; the answer to your own
  ## is kept whole.
  # prompt: Provide a one-sentence caption for the provided image.
  ## How many frames of each segment the model sees. If you don't set it, Qwen models get two frames for every 64
  ## visual_tokens, up to 16.
  # frames_per_event: 4
  ## The token budget for a segment's frames, which are scaled down to fit. It applies to models such as Qwen, and is
  ## 256 for them if you don't set it. null leaves the frames' size to the model.
  # visual_tokens: null
  ## The most frames that the model sees of one video. Segments are merged to stay within it. null means no limit.
  # max_frames: null
  ## The penalty for each boundary when a video is split into segments. Lower values give more and shorter segments. A
  ## boundary is placed only where the difference between its two sides, times their length in seconds, exceeds it.
  # event_price: 1.5
  ## The most tokens that the model may generate for one answer.
  # max_tokens: 60
  ## Tile several frames into one image for SmolVLM, which is faster. With false, it gets the frames as other models
  ## do: as a video with timestamps, or as separate images.
  # tiles: true
  ## How many frames are tiled into each image for SmolVLM, whose cost grows with the number of images.
  # frames_per_picture: 4
  ## How many sentences are sampled for each segment, to keep the best supported one. 1 is greedy decoding. If you
  ## don't set it, SmolVLM samples 9, or 48 once fine-tuned, and other models or your own prompt use 1. Setting it to
  ## null gives any model SmolVLM's numbers.
  # samples: null
  ## The model's numeric precision. auto chooses one for the device. Two are for x86 CPUs only: mixed uses bfloat16 in
  ## the linear layers, and int8 quantizes the vision encoder.
  # precision: auto
  ## The commit of a Hugging Face model. null means the commit that videoprose pins, or else the cached one, or else
  ## the latest. A fine-tuned model keeps its own.
  # revision: null
  ## A video of up to this many seconds is not split, and gets one sentence. With null, fine-tuning sets it if each
  ## training caption is a single sentence.
  # clip_seconds: null
  ## The rank of the LoRA adapters that fine-tuning adds.
  # rank: 8
  ## The most reference sentences of one segment that an epoch of fine-tuning uses. The next epoch uses others.
  # sentences_per_segment: 10
