from toolpool.v1 import content_pb2 as _content_pb2
from toolpool.v1 import event_pb2 as _event_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListResourcesRequest(_message.Message):
    __slots__ = ("server", "page_token")
    SERVER_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    server: str
    page_token: str
    def __init__(self, server: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListResourcesResponse(_message.Message):
    __slots__ = ("resources", "next_page_token")
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    resources: _containers.RepeatedCompositeFieldContainer[_content_pb2.Resource]
    next_page_token: str
    def __init__(self, resources: _Optional[_Iterable[_Union[_content_pb2.Resource, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ListResourceTemplatesRequest(_message.Message):
    __slots__ = ("server", "page_token")
    SERVER_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    server: str
    page_token: str
    def __init__(self, server: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListResourceTemplatesResponse(_message.Message):
    __slots__ = ("resource_templates", "next_page_token")
    RESOURCE_TEMPLATES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    resource_templates: _containers.RepeatedCompositeFieldContainer[ResourceTemplate]
    next_page_token: str
    def __init__(self, resource_templates: _Optional[_Iterable[_Union[ResourceTemplate, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ResourceTemplate(_message.Message):
    __slots__ = ("uri_template", "name", "title", "description", "mime_type", "annotations", "meta_json")
    URI_TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    MIME_TYPE_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    META_JSON_FIELD_NUMBER: _ClassVar[int]
    uri_template: str
    name: str
    title: str
    description: str
    mime_type: str
    annotations: _content_pb2.ContentAnnotations
    meta_json: str
    def __init__(self, uri_template: _Optional[str] = ..., name: _Optional[str] = ..., title: _Optional[str] = ..., description: _Optional[str] = ..., mime_type: _Optional[str] = ..., annotations: _Optional[_Union[_content_pb2.ContentAnnotations, _Mapping]] = ..., meta_json: _Optional[str] = ...) -> None: ...

class ReadResourceRequest(_message.Message):
    __slots__ = ("server", "uri")
    SERVER_FIELD_NUMBER: _ClassVar[int]
    URI_FIELD_NUMBER: _ClassVar[int]
    server: str
    uri: str
    def __init__(self, server: _Optional[str] = ..., uri: _Optional[str] = ...) -> None: ...

class ReadResourceResponse(_message.Message):
    __slots__ = ("contents", "meta_json")
    CONTENTS_FIELD_NUMBER: _ClassVar[int]
    META_JSON_FIELD_NUMBER: _ClassVar[int]
    contents: _containers.RepeatedCompositeFieldContainer[_content_pb2.EmbeddedResource]
    meta_json: str
    def __init__(self, contents: _Optional[_Iterable[_Union[_content_pb2.EmbeddedResource, _Mapping]]] = ..., meta_json: _Optional[str] = ...) -> None: ...

class CompleteResourceTemplateRequest(_message.Message):
    __slots__ = ("server", "uri_template", "argument", "value", "arguments")
    class ArgumentsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SERVER_FIELD_NUMBER: _ClassVar[int]
    URI_TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    server: str
    uri_template: str
    argument: str
    value: str
    arguments: _containers.ScalarMap[str, str]
    def __init__(self, server: _Optional[str] = ..., uri_template: _Optional[str] = ..., argument: _Optional[str] = ..., value: _Optional[str] = ..., arguments: _Optional[_Mapping[str, str]] = ...) -> None: ...

class CompleteResourceTemplateResponse(_message.Message):
    __slots__ = ("completion",)
    COMPLETION_FIELD_NUMBER: _ClassVar[int]
    completion: _content_pb2.Completion
    def __init__(self, completion: _Optional[_Union[_content_pb2.Completion, _Mapping]] = ...) -> None: ...

class WatchResourcesRequest(_message.Message):
    __slots__ = ("server", "uris")
    SERVER_FIELD_NUMBER: _ClassVar[int]
    URIS_FIELD_NUMBER: _ClassVar[int]
    server: str
    uris: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, server: _Optional[str] = ..., uris: _Optional[_Iterable[str]] = ...) -> None: ...

class WatchResourcesResponse(_message.Message):
    __slots__ = ("started", "updated", "resources_changed", "prompts_changed", "heartbeat")
    STARTED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_CHANGED_FIELD_NUMBER: _ClassVar[int]
    PROMPTS_CHANGED_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    started: WatchStarted
    updated: ResourceUpdated
    resources_changed: ListChanged
    prompts_changed: ListChanged
    heartbeat: _event_pb2.Heartbeat
    def __init__(self, started: _Optional[_Union[WatchStarted, _Mapping]] = ..., updated: _Optional[_Union[ResourceUpdated, _Mapping]] = ..., resources_changed: _Optional[_Union[ListChanged, _Mapping]] = ..., prompts_changed: _Optional[_Union[ListChanged, _Mapping]] = ..., heartbeat: _Optional[_Union[_event_pb2.Heartbeat, _Mapping]] = ...) -> None: ...

class WatchStarted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ResourceUpdated(_message.Message):
    __slots__ = ("uri", "may_have_missed")
    URI_FIELD_NUMBER: _ClassVar[int]
    MAY_HAVE_MISSED_FIELD_NUMBER: _ClassVar[int]
    uri: str
    may_have_missed: bool
    def __init__(self, uri: _Optional[str] = ..., may_have_missed: _Optional[bool] = ...) -> None: ...

class ListChanged(_message.Message):
    __slots__ = ("may_have_missed",)
    MAY_HAVE_MISSED_FIELD_NUMBER: _ClassVar[int]
    may_have_missed: bool
    def __init__(self, may_have_missed: _Optional[bool] = ...) -> None: ...
