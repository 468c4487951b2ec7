package server

import (
	"context"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

type resourceService struct {
	pb.UnimplementedResourceServiceServer
	*Server
}

func (s resourceService) ListResources(ctx context.Context, req *pb.ListResourcesRequest) (*pb.ListResourcesResponse, error) {
	return resourceList.run(ctx, s.Server, req.GetServer(), func(q pool.Query) (*pool.Result, error) {
		return s.pool.ListResources(ctx, q, req.GetPageToken())
	})
}

func (s resourceService) ListResourceTemplates(ctx context.Context, req *pb.ListResourceTemplatesRequest) (*pb.ListResourceTemplatesResponse, error) {
	return templateList.run(ctx, s.Server, req.GetServer(), func(q pool.Query) (*pool.Result, error) {
		return s.pool.ListResourceTemplates(ctx, q, req.GetPageToken())
	})
}

func (s resourceService) ReadResource(ctx context.Context, req *pb.ReadResourceRequest) (*pb.ReadResourceResponse, error) {
	return resourceContents.run(ctx, s.Server, req.GetServer(), func(q pool.Query) (*pool.Result, error) {
		return s.pool.ReadResource(ctx, q, req.GetUri())
	})
}

var resourceList = query[*pb.Resource, *pb.ListResourcesResponse]{
	key: "resources",
	item: func(d *decoder) (*pb.Resource, bool) {
		var m members
		m.read(d, false)
		resource := d.link(&m)
		resource.Annotations, resource.MetaJson = m.annotations, optionalJSON(m.meta)
		return resource, resource.GetUri() != ""
	},
	respond: func(resources []*pb.Resource, rest extras) *pb.ListResourcesResponse {
		return &pb.ListResourcesResponse{Resources: resources, NextPageToken: rest.nextCursor}
	},
}

var templateList = query[*pb.ResourceTemplate, *pb.ListResourceTemplatesResponse]{
	key: "resourceTemplates",
	item: func(d *decoder) (*pb.ResourceTemplate, bool) {
		var m members
		m.read(d, false)
		template := &pb.ResourceTemplate{
			UriTemplate: d.text(m.uriTemplate),
			Name:        d.text(m.name),
			Title:       d.text(m.title),
			Description: d.text(m.description),
			MimeType:    d.text(m.mimeType),
			Annotations: m.annotations,
			MetaJson:    optionalJSON(m.meta),
		}
		return template, template.GetUriTemplate() != ""
	},
	respond: func(templates []*pb.ResourceTemplate, rest extras) *pb.ListResourceTemplatesResponse {
		return &pb.ListResourceTemplatesResponse{ResourceTemplates: templates, NextPageToken: rest.nextCursor}
	},
}

var resourceContents = query[*pb.EmbeddedResource, *pb.ReadResourceResponse]{
	key: "contents",
	item: func(d *decoder) (contents *pb.EmbeddedResource, _ bool) {
		d.odd = false
		if raw := d.Span(func() { contents = d.embeddedResource() }); d.odd {
			contents = unknownResource(raw)
		}
		return contents, true
	},
	unknown: unknownResource,
	respond: func(contents []*pb.EmbeddedResource, rest extras) *pb.ReadResourceResponse {
		return &pb.ReadResourceResponse{Contents: contents, MetaJson: rest.meta}
	},
}

func unknownResource(raw []byte) *pb.EmbeddedResource {
	return &pb.EmbeddedResource{Kind: &pb.EmbeddedResource_UnknownJson{UnknownJson: unknownJSON(raw)}}
}
