"""The texts that may be published unasked. No rule tells a name from a choice, so the choices are listed."""

from __future__ import annotations

import re

_OPTIMIZATION = """
    sgd adamw adamax nadam radam adagrad adadelta adafactor adan rmsprop rprop asgd ftrl lbfgs momentum
    nesterov weight decay cosine cos annealing linear constant step multistep exp exponential poly polynomial
    plateau cyclic cycle warmup restart ema uniform normal truncated orthogonal zeros ones one
    ce bce mse rmse nll kl ctc cross entropy focal dice huber hinge smooth triplet contrastive
    accuracy acc loss auc iou miou map precision recall top bleu rouge
"""
_LAYERS = """
    relu leaky prelu elu gelu selu silu swiglu swish mish tanh sigmoid softmax batch layer group instance norm
    bn ln gn rms avg mean sum pool concat attention flash dropout dense conv rope qlora adapter prefix
"""
_MODELS = """
    net nets mlp cnn rnn lstm gru gcn gat gan dcgan vae transformer encoder decoder lenet alexnet vgg resnet
    resnext densenet googlenet inception xception mobilenet shufflenet squeezenet efficientnet regnet
    convnext ghostnet hrnet darknet unet deeplab fpn ssd rcnn yolo yolov vit deit swin detr clip distilbert
    gpt llama qwen glm chatglm baichuan deepseek mistral pangu whisper nano tiny mini small base medium
    large xl huge wide deep patch cased uncased chat instruct
"""
_DATA = """
    mnist fashion cifar svhn imagenet voc cityscapes ade imdb squad glue sst wikitext librispeech
    train training val valid validation dev test eval predict infer pretrain pretrained finetune scratch
    classification regression detection segmentation image images label labels text data mask
    input output ids target random shuffle flip crop resize mixup cutmix randaug randaugment autoaugment
    bilinear bicubic nearest rgb bgr gray nchw nhwc
"""
_RUNNING = """
    cpu gpu npu cuda ascend graph pynative mode parallel stand alone semi auto fp bf float bfloat int uint
    mixed half dynamic static fixed true false yes no on off none null default all full best last min epoch
"""
_WORDS = frozenset(" ".join((_OPTIMIZATION, _LAYERS, _MODELS, _DATA, _RUNNING)).split())
_ALSO_NAMES = {"adam", "lamb", "lars", "lion", "xavier", "kaiming", "he", "max", "mae", "lora", "coco"}
_ALSO_NAMES |= {"bert", "albert", "roberta", "ernie", "bart", "gemma", "dino"}
_NAMES_A_METHOD = re.compile(
    r"(?i)(^|[\W_])(opt(im(i[sz]er)?)?|init(iali[sz]er)?|pool(ing)?|loss|metric|mode|method|peft|dataset"
    r"|model|net(work)?|arch(itecture)?|backbone|encoder|tokenizer)(_?(name|type|fn))?$"
)
_SHORT_TEXT = re.compile(r"([A-Za-z0-9_+-]|(?<=[0-9])\.(?=[0-9])){1,32}")
_LEVEL_OR_AXIS = re.compile(r"[OoLlFfVv][0-9]|[xy]")


def is_known_choice(name: str, text: str) -> bool:
    """Tell whether a text, such as `vit_b_16`, is only the field's words with sizes and versions.

    A word that is also a person's name counts only under a `name` that asks for it, as `optimizer` does.
    """
    if not _SHORT_TEXT.fullmatch(text) or re.search("[0-9]{5}", text):
        return False
    known = _WORDS | _ALSO_NAMES if _NAMES_A_METHOD.search(name) else _WORDS
    words = [
        word.lower()
        for part in re.findall("[A-Za-z]+", text)
        # `ResNet` is one word, and `CrossEntropy` two.
        for word in ([part] if part.lower() in known else re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part))
    ]
    others = [each for each in words if each not in known]
    is_sized = len(others) < min(len(words), 3) and all(len(each) == 1 for each in others)
    return is_sized or bool(_LEVEL_OR_AXIS.fullmatch(text))
